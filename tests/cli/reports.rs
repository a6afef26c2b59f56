//! Made-up cases of each kind of input that people attach to their bug reports.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use regex_lite::Regex;
use serde_json::Value;

use crate::harness::{Run, cli, vectors};

fn run(case: &Value) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in case["files_base64"].as_object().unwrap() {
        let bytes = STANDARD.decode(bytes.as_str().unwrap()).unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut command = cli("");
    command.0.env_clear().current_dir(&folder);
    for argument in case["args"].as_array().unwrap() {
        command = command.arg(argument.as_str().unwrap());
    }
    for (name, value) in case["env"].as_object().unwrap() {
        command = command.env(name, value.as_str().unwrap());
    }
    command.run()
}

#[test]
fn each_case_gets_a_right_answer() {
    let cases = [vectors("captures"), vectors("more-captures")].concat();
    assert!(cases.len() >= 69);
    let mut wrong = String::new();
    for case in cases {
        let run = run(&case);
        let says = |pattern: &Value| {
            let pattern = pattern.as_str().map(|pattern| format!("(?im){pattern}"));
            pattern.is_some_and(|pattern| Regex::new(&pattern).unwrap().is_match(&run.text))
        };
        let fits = |right: &Value| right["exit"] == run.code.unwrap() && says(&right["says"]);
        let shows_secret = ["fake0reports0secret", "FAKEreportsStripe"]
            .iter()
            .any(|secret| run.text.contains(secret));
        let is_right = case["right"].as_array().unwrap().iter().any(fits);
        if !is_right || says(&case["never_says"]) || shows_secret {
            wrong += &format!("{}:\n{}\n", case["name"], run.text);
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
