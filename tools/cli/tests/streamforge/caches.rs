use serde_json::{Value, json};

use crate::weir;

#[test]
fn one_destination_fills_a_store_and_others_read_it() {
    let destinations = [
        json!({"output": "put", "filter": "/kind,==,user", "transform": "CACHE_PUT:/id,all users,/profile"}),
        json!({"output": "member", "filter": "/kind,==,order", "transform": "CACHE_LOOKUP:/user,all users,buyer"}),
        json!({"output": "merged", "filter": "/kind,==,order", "transform": "CACHE_LOOKUP:/user,all users,MERGE"}),
    ];
    let config = json!({"appid": "a", "bootstrap": "k:9092", "input": "in", "destinations": destinations});
    let user = json!({"kind": "user", "id": 7, "profile": {"tier": "gold"}});
    let (keyless, order, stranger) =
        (json!({"kind": "user"}), json!({"kind": "order", "user": "7"}), json!({"kind": "order"}));

    let ran = weir(&["try"], "a.json", &config.to_string(), &format!("{user}\n{keyless}\n{order}\n{stranger}"));

    assert_eq!(ran.status, 0, "{}", ran.errors);
    let values: Vec<_> = ran.output.lines().map(|line| line.parse::<Value>().unwrap()["value"].take()).collect();
    let with_member = json!({"kind": "order", "user": "7", "buyer": {"tier": "gold"}});
    let merged = json!({"kind": "order", "user": "7", "tier": "gold"});
    assert_eq!(values, [user, keyless, with_member, merged, stranger.clone(), stranger]);
}
