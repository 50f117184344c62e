//! Adding and removing permission rules. Those for one project are kept outside its checkout, so
//! they need no trust.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::edit::{change, files_with, update_record, with_items};
use super::sources::{ADDED_RULES, SAVED_RULES};
use super::{Paths, SettingsDocument, SettingsScope};
use crate::spec::tree;

const KEYS: [&str; 4] =
    ["permissions.allow", "permissions.ask", "permissions.deny", "sandbox.unconfined"];

/// Saves rules that clyde worded: `key` is `permissions.allow` or `sandbox.unconfined`.
pub fn save_rules(paths: &Paths, key: &str, rules: &[String]) -> Result<()> {
    add_to(SAVED_RULES, paths, key, rules)
}

/// Saves rules that the user worded, whose wildcards mean all that they say.
pub fn add_rules(paths: &Paths, key: &str, rules: &[String]) -> Result<()> {
    add_to(ADDED_RULES, paths, key, rules)
}

fn add_to(record: &str, paths: &Paths, key: &str, rules: &[String]) -> Result<()> {
    update_record(&paths.project_record(record), |record| {
        let new: Vec<_> = rules.iter().map(|rule| rule.as_str().into()).collect();
        let all = with_items(tree::get(record, key), &new);
        tree::put(record, key, all);
    })
}

/// Takes a rule out of every list of the `only` layer, or else of all of clyde's own files that
/// bear on this project. Returns the files that held it.
pub fn remove_rule(paths: &Paths, rule: &str, only: Option<SettingsScope>) -> Result<Vec<PathBuf>> {
    let is_it = |item: &Value| item.as_str().is_some_and(|text| text.trim() == rule);
    let listed = |list: Option<&Value>| list.map(tree::one_or_many).unwrap_or_default().to_vec();
    let without = |list: Option<&Value>| listed(list).into_iter().filter(|it| !is_it(it)).collect();
    let holds = |file: &PathBuf, key: &str| -> Result<bool> {
        let document = SettingsDocument::read(file)?;
        Ok(document.is_some_and(|it| listed(tree::get(&it.value, key)).iter().any(is_it)))
    };
    let mut changed = Vec::new();
    for key in KEYS {
        for file in paths.rule_records() {
            if only.is_none() && holds(&file, key)? {
                update_record(&file, |it| tree::put(it, key, without(tree::get(it, key))))?;
                changed.push(file);
            }
        }
        let names: Vec<_> = key.split('.').collect();
        for scope in SettingsScope::ALL.into_iter().filter(|it| only.is_none_or(|only| only == *it))
        {
            for file in files_with(paths, scope, &names)? {
                if holds(&file, key)? {
                    super::edit::refuse_link_out(paths, scope, &file)?;
                    change(&file, scope, &names, |old| Some(without(old)))?;
                    changed.push(file);
                }
            }
        }
    }
    changed.sort();
    changed.dedup();
    Ok(changed)
}
