//! The feature `serde`.

use granule::Box;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Node {
    name: Box<str>,
    weights: Box<[u16]>,
    next: Option<Box<Node>>,
}

#[test]
fn a_struct_of_boxes_derives_both_traits() {
    let last = Node { name: "".into(), weights: Box::default(), next: None };
    let first = Node { name: "é\n".into(), weights: vec![1, 2].into(), next: Some(last.into()) };
    let text = r#"{"name":"é\n","weights":[1,2],"next":{"name":"","weights":[],"next":null}}"#;
    assert_eq!(serde_json::to_string(&first).unwrap(), text);
    assert_eq!(serde_json::from_str::<Node>(text).unwrap(), first);
    assert!(serde_json::from_str::<Node>(&text.replace('2', "-2")).is_err());
}
