//! Cedar's own handwritten tests, with their policies, entities and schemas unchanged.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{bundle, mistakes::findings};
use crate::support::Fixture;

const FIELDS: [&str; 4] = ["authenticated", "confidence_score", "source_ip", "photo"];

/// The requests on which a policy errors, so that they deny here whatever Cedar decides.
const ERRORING: [&str; 0] = [];

fn mapping(schema: &str) -> String {
    let mut request = json!({
        "principal": {"types": ["User", "Administrator"], "attribute": "principal"},
        "resource": {"types": ["Photo", "Video", "Album", "Account"], "argument": "resource"},
    });
    if !schema.contains("Video") {
        request["resource"]["types"] = json!(["Photo", "Album", "Account"]);
    }
    for field in FIELDS.into_iter().filter(|field| schema.contains(&format!("{field}:"))) {
        request["context"][field] = json!({"argument": field});
    }
    request.to_string()
}

fn tools() -> Value {
    let names = ["addPhoto", "comment", "delete", "edit", "listAlbums", "listPhotos", "view"];
    names.map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).into()
}

#[tokio::test]
#[ignore = "needs LOCKGATE_PUBLIC_DATA"]
async fn cedars_own_tests_get_their_decisions() {
    let root = PathBuf::from(std::env::var_os("LOCKGATE_PUBLIC_DATA").unwrap()).join("cedar-tests");
    let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = list(root.join("tests"))
        .flat_map(list)
        .filter(|path| path.extension().unwrap() == "json")
        .collect();
    paths.sort();
    let fixture = Fixture::with(bundle(&[("", "forbid (principal, action, resource);")])).await;
    let (mut count, mut erroring, mut unmapped) = (0, Vec::new(), 0);
    for path in &paths {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        let test: Value = fs::read_to_string(path).unwrap().parse().unwrap();
        let [policies, entities, schema] = ["policies", "entities", "schema"]
            .map(|key| fs::read_to_string(root.join(test[key].as_str().unwrap())).unwrap());
        let request = mapping(&schema);
        let files = [
            ("a.cedar", &*policies),
            ("a.cedarschema", &schema),
            ("entities.json", &entities),
            ("request.yaml", &request),
        ];
        assert_eq!(findings(&files, &tools()), "", "{name}");
        let without_mapping = findings(&files[..3], &tools());
        assert!(
            without_mapping.is_empty() || without_mapping.contains("}` in request.yaml"),
            "{name}: {without_mapping}"
        );
        unmapped += usize::from(without_mapping.is_empty());

        fixture.gate.runtime.bundles.publish(&fixture.admin, bundle(&files)).await.unwrap();
        for (index, request) in test["requests"].as_array().unwrap().iter().enumerate() {
            let principal = format!(
                "{}::{}",
                request["principal"]["type"].as_str().unwrap(),
                request["principal"]["id"]
            );
            let run = fixture
                .run(json!({"tools": tools(), "attributes": {"principal": principal}}))
                .await;
            let mut arguments = json!({"resource": request["resource"]});
            for (field, value) in request["context"].as_object().unwrap() {
                // An agent gives only the text, and the schema gives its type.
                arguments[field] = value.pointer("/__extn/arg").unwrap_or(value).clone();
            }
            let decision =
                json!(run.ask(request["action"]["id"].as_str().unwrap(), arguments).await);
            count += 1;
            if decision["reason"]["code"] == "policy_failed" {
                assert_ne!(request["errors"], json!([]), "{name} {index}: {decision}");
                erroring.push(format!("{name} {index}"));
            } else {
                assert_eq!(
                    (&decision["verdict"], &decision["source"]),
                    (&request["decision"], &json!("policy")),
                    "{name} {index}: {decision}"
                );
            }
        }
    }
    println!("{count} requests; {unmapped} of {} projects load with no mapping", paths.len());
    assert_eq!((paths.len(), count), (22, 74));
    assert_eq!(erroring, ERRORING);
}
