//! The sample orders.

const COUNT: usize = 1000;
/// This order, which is not an express one, is cut short.
const BROKEN_ID: usize = 501;

pub struct Order {
    pub key: String,
    pub shipping: &'static str,
    pub value: String,
}

pub fn sample() -> Vec<Order> {
    (1..=COUNT).map(order).collect()
}

fn order(id: usize) -> Order {
    let region = ["us", "eu"][id % 2];
    let (item, price, cost) = [("mug", 12, 4), ("lamp", 65, 31), ("desk", 240, 130)][id % 3];
    let quantity = id % 4 + 1;
    let mut value = [
        format!(r#"{{"id":{id},"region":"{region}","customer":{{"email":"buyer{id}@example.com"}},"#),
        r#""card":"4111111111111111","#.to_owned(),
        format!(r#""items":[{{"sku":"{item}","quantity":{quantity},"cost":{cost}.00}}],"#),
        format!(r#""total":{}.50}}"#, price * quantity),
    ]
    .concat();
    if id == BROKEN_ID {
        value.truncate(40);
    }
    Order { key: format!("order-{id:04}"), shipping: if id.is_multiple_of(10) { "express" } else { "standard" }, value }
}
