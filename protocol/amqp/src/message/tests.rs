use super::*;
use crate::types::{Items, Malformed, Value, code, put_descriptor, put_map};

const ARRIVAL: Arrival<'static> = Arrival { container_id: "app", principal: "ada", now_ms: 5 };

fn there_and_back(message: &[u8]) -> Vec<u8> {
    let mut mapper = Mapper::default();
    let mapped = mapper.map(&Sections::read(message, 32).unwrap(), ARRIVAL).unwrap();
    stored(mapped.value, mapped.headers())
}

fn stored<'a>(value: Option<&'a [u8]>, headers: impl Iterator<Item = Header<'a>>) -> Vec<u8> {
    let record = Stored { topic: "t", partition: 0, offset: 0, timestamp: 0, key: None, value, headers };
    Writer::new(32).write(record, 0).to_vec()
}

#[test]
fn decimals_keep_their_bits_as_text() {
    assert_eq!(decimal::to_text(4, 0x3180_04e2), "1250E-2");
    assert_eq!(decimal::to_text(4, 0x77f8_967f), "9999999E90");
    let mut random = fastrand::Rng::with_seed(1);
    for width in [4, 8, 16].repeat(2000) {
        let bits = random.u128(..) >> (128 - 8 * u32::from(width));
        assert_eq!(decimal::from_text(width, &decimal::to_text(width, bits)), Some(bits));
    }
}

#[test]
fn every_scalar_comes_back_in_its_type() {
    use Value::*;
    let scalars = [Null, Boolean(false), Ubyte(255), Ushort(9), Uint(u32::MAX), Ulong(u64::MAX), Byte(-128), Short(-2)];
    let more = [Int(-3), Long(i64::MIN), Float(0.1), Double(-1e300), Char('é'), Timestamp(-4), Uuid([7; 16])];
    for value in scalars.into_iter().chain(more).chain([Binary(b"text"), String("7"), Symbol("s")]) {
        let mut message = Vec::new();
        put_descriptor(&mut message, code::APPLICATION_PROPERTIES);
        put_map(&mut message, [(String("a \"name\""), value)]);
        let back = there_and_back(&message);
        let entry = Sections::read(&back, 32).unwrap().application_properties.take_entry().unwrap().unwrap();
        assert_eq!((entry.0, entry.1), (String("a \"name\""), value));
    }
}

#[test]
fn data_sections_are_joined_and_other_orders_are_refused() {
    let (data, value) = (b"\x00\x53\x75\xa0\x02ab".as_slice(), b"\x00\x53\x77\x40".as_slice());
    assert_eq!(Sections::read(&there_and_back(&data.repeat(2)), 32).unwrap().body, Body::Data(b"abab"));
    for wrong in [[data, value], [value, value], [value, b"\x00\x53\x70\x45"], [data, b"\x40"]] {
        assert_eq!(Sections::read(&wrong.concat(), 32).unwrap_err(), Malformed::Sections);
    }
}

#[test]
fn malformed_headers_are_ignored() {
    let names = ["body", "types", "durable", "priority", "ttl", "annotations", "footer", "creation-time", "other"];
    let names = names.map(|name| format!("amqp.{name}"));
    for garbage in [&b"encoded"[..], b"\xd1\xff\xff\xff\xff", b"string"] {
        let message = stored(Some(b"\xff"), names.iter().map(|name| (name.as_bytes(), Some(garbage))));
        let sections = Sections::read(&message, 32).unwrap();
        assert_eq!(
            (sections.body, sections.footer, sections.properties),
            (Body::Data(b"\xff"), None, Items::default())
        );
    }
}

#[test]
fn depth_sizes_and_counts_are_bounded() {
    let mut nested = vec![0x45];
    for _ in 0..7000 {
        let inner = std::mem::take(&mut nested);
        Value::List(Items { count: 1, bytes: &inner }).put(&mut nested);
    }
    let read = |value: &[u8]| Sections::read(&[b"\x00\x53\x77", value].concat(), 32).map(drop);
    assert_eq!(read(&nested), Err(Malformed::Depth));
    assert_eq!(read(&[b"\x00\x53\x01".repeat(7000), vec![0x40]].concat()), Err(Malformed::Depth));
    assert_eq!(read(b"\xb0\xff\xff\xff\xf0"), Err(Malformed::Size));
    assert_eq!(read(b"\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x40"), Err(Malformed::Size));
    assert_eq!(read(b"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40"), Ok(()));
}
