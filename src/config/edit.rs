//! Changing settings files: locked, atomic, and keeping comments and unknown keys.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use super::document::{SettingsDocument, from_toml, is_toml, toml_value};
use super::{Paths, SettingsScope};
use crate::error::usage;
use crate::files::{self, Readers};
use crate::spec::{self, TableKind, tree};

/// Sets a dotted key, or with `None` removes it, and returns the file that was changed.
pub fn edit(
    paths: &Paths,
    scope: SettingsScope,
    key: &[&str],
    value: Option<Value>,
) -> Result<PathBuf> {
    let holders = files_with(paths, scope, key)?;
    let target = file_to_change(paths, scope, &holders)?;
    if value.is_some() {
        change(&target, scope, key, |_| value)?;
        keep_out_of_git(paths, scope)?;
    } else {
        holders.iter().try_for_each(|path| change(path, scope, key, |_| None))?;
    }
    Ok(target)
}

/// Adds to a list the items that it lacks, and returns the file that was changed.
pub fn append(
    paths: &Paths,
    scope: SettingsScope,
    key: &[&str],
    items: &[Value],
) -> Result<PathBuf> {
    let target = file_to_change(paths, scope, &files_with(paths, scope, key)?)?;
    change(&target, scope, key, |old| Some(with_items(old, items)))?;
    keep_out_of_git(paths, scope).map(|()| target)
}

pub fn keep_out_of_git(paths: &Paths, scope: SettingsScope) -> Result<()> {
    if scope == SettingsScope::Local {
        paths.project.exclude_from_git(&[".clyde/settings.local.*"])?;
    }
    Ok(())
}

/// Writes a commented file, unless the layer has a file. Returns the file, and whether it is new.
pub fn start_file(paths: &Paths, scope: SettingsScope) -> Result<(PathBuf, bool)> {
    let file = file_to_change(paths, scope, &[])?;
    let is_new = !file.exists();
    if is_new {
        let starter = include_str!("starter.toml");
        files::update(&file, readers(scope), |old| {
            Ok(if old.is_empty() { starter } else { old }.into())
        })?;
    }
    Ok((file, is_new))
}

/// All but the shared file may hold tokens for servers.
fn readers(scope: SettingsScope) -> Readers {
    if scope == SettingsScope::Project { Readers::Unchanged } else { Readers::OwnerOnly }
}

/// The files of one layer that have this key, lowest first.
pub fn files_with(paths: &Paths, scope: SettingsScope, key: &[&str]) -> Result<Vec<PathBuf>> {
    let mut holders = Vec::new();
    for path in paths.settings_files(scope) {
        if SettingsDocument::read(&path)?
            .is_some_and(|document| tree::at(&document.value, key).is_some())
        {
            holders.push(path);
        }
    }
    Ok(holders)
}

/// Changes one of clyde's own JSON files.
pub(super) fn update_record(path: &Path, change: impl FnOnce(&mut Value)) -> Result<()> {
    files::update(path, Readers::OwnerOnly, |old| {
        let mut record = SettingsDocument::parse(path, old.into())?.value;
        change(&mut record);
        Ok(format!("{record:#}\n"))
    })
}

pub(super) fn with_items(old: Option<&Value>, new: &[Value]) -> Value {
    let mut items = old.map(tree::one_or_many).unwrap_or_default().to_vec();
    let mut listed: HashSet<_> = items.iter().cloned().collect();
    items.extend(new.iter().filter(|&item| listed.insert(item.clone())).cloned());
    items.into()
}

/// The file whose value wins now, else the highest settings file, else a new TOML file.
fn file_to_change(paths: &Paths, scope: SettingsScope, holders: &[PathBuf]) -> Result<PathBuf> {
    let files = paths.settings_files(scope);
    let existing = || files.iter().rfind(|file| file.exists() && !file.ends_with("config.json"));
    let file = holders.last().or_else(existing).or(files.last()).cloned().unwrap_or_default();
    refuse_link_out(paths, scope, &file)?;
    Ok(file)
}

pub(super) fn refuse_link_out(paths: &Paths, scope: SettingsScope, file: &Path) -> Result<()> {
    let real = files::resolve(file);
    let project = &paths.project;
    if scope != SettingsScope::User
        && !real.starts_with(&project.root)
        && !real.starts_with(&project.main)
    {
        return Err(usage(format!(
            "{} leads out of the project, to {}. Edit that file by hand.",
            file.display(),
            real.display()
        )));
    }
    Ok(())
}

pub(super) fn change(
    path: &Path,
    scope: SettingsScope,
    key: &[&str],
    new_value: impl FnOnce(Option<&Value>) -> Option<Value>,
) -> Result<()> {
    files::update(path, readers(scope), |old| {
        let before = SettingsDocument::parse(path, old.into())?;
        before.refuse_repeated_keys()?;
        let is_shorthand =
            |parents: &&[&str]| tree::at(&before.value, parents).is_some_and(|it| !it.is_object());
        if let Some(parents) = (0..key.len()).map(|depth| &key[..depth]).find(is_shorthand) {
            let key = format!("`{}`", parents.join("."));
            let (file, what) =
                (path.display(), if parents.is_empty() { "the whole" } else { &key });
            return Err(usage(format!("in {file}, {what} is not a table; write it as one first")));
        }
        let value = new_value(tree::at(&before.value, key));
        let mut after = before.value.clone();
        match &value {
            Some(value) => tree::insert(&mut after, key, value.clone()),
            None => drop(tree::remove(&mut after, key)),
        }
        // A file that was wrong already may be mended one key at a time.
        let check =
            |values: &Value| spec::normalise(&mut values.clone(), TableKind::File, &mut Vec::new());
        if let Err(error) = check(&after)
            && check(&before.value) != Err(error.clone())
            && value.is_some()
        {
            return Err(usage(format!("{error}. Nothing was changed.")));
        }
        if !is_toml(path) {
            return Ok(format!("{after:#}\n"));
        }
        let mut document: DocumentMut = old.parse()?;
        change_toml(document.as_table_mut(), key, value.as_ref());
        Ok(document.to_string())
    })
}

fn change_toml(table: &mut dyn TableLike, key: &[&str], value: Option<&Value>) {
    match (key, value) {
        ([], _) => {}
        ([name], None) => remove_keeping_comments(table, name),
        ([name], Some(value)) => match (table.get_mut(name), value) {
            (Some(Item::Value(toml_edit::Value::Array(list))), Value::Array(items))
                if starts(items, &list.iter().map(toml_value).collect()) =>
            {
                items.iter().skip(list.len()).for_each(|item| push_in_style(list, to_toml(item)));
            }
            // A list that only shrinks keeps the comments between its items.
            (Some(Item::Value(toml_edit::Value::Array(list))), Value::Array(items))
                if list
                    .iter()
                    .map(toml_value)
                    .filter(|it| items.contains(it))
                    .eq(items.clone()) =>
            {
                list.retain(|item| items.contains(&toml_value(item)));
            }
            (Some(sections @ (Item::Table(_) | Item::ArrayOfTables(_))), Value::Array(items))
                if items.iter().all(Value::is_object) && starts(items, &from_toml(sections)) =>
            {
                if let Item::Table(one) = sections {
                    one.set_dotted(false);
                }
                let mut list = match std::mem::take(sections) {
                    Item::ArrayOfTables(list) => list,
                    one => one.into_table().into_iter().collect(),
                };
                let new = items.iter().skip(list.len()).map(|item| Item::Value(to_toml(item)));
                list.extend(new.filter_map(|item| item.into_table().ok()));
                *sections = Item::ArrayOfTables(list);
            }
            (Some(Item::Value(old)), _) => {
                let decor = old.decor().clone();
                *old = to_toml(value);
                *old.decor_mut() = decor;
            }
            (_, _) => drop(table.insert(name, Item::Value(to_toml(value)))),
        },
        ([name, rest @ ..], _) => {
            if value.is_some() && !table.get(name).is_some_and(Item::is_table_like) {
                let mut inner = toml_edit::Table::new();
                inner.set_implicit(true);
                table.insert(name, Item::Table(inner));
            }
            if let Some(inner) = table.get_mut(name).and_then(Item::as_table_like_mut) {
                change_toml(inner, rest, value);
            }
        }
    }
}

/// The comments above a key may be about more than that key, so they go to the next one.
fn remove_keeping_comments(table: &mut dyn TableLike, name: &str) {
    let above = |decor: &toml_edit::Decor| {
        decor.prefix().and_then(|it| it.as_str()).unwrap_or_default().to_owned()
    };
    let comments = table.key(name).map(|key| above(key.leaf_decor())).unwrap_or_default();
    let next = table.iter_mut().skip_while(|(key, _)| key.get() != name).nth(1);
    if let Some((mut key, item)) = next.filter(|_| comments.contains('#')) {
        let decor = match item {
            Item::Table(section) if !section.is_dotted() => section.decor_mut(),
            _ => key.leaf_decor_mut(),
        };
        decor.set_prefix(comments + &above(decor));
    }
    table.remove(name);
}

/// A list that only grows keeps the comments between its items.
fn starts(items: &[Value], old: &Value) -> bool {
    items.starts_with(tree::one_or_many(old))
}

fn push_in_style(list: &mut toml_edit::Array, item: toml_edit::Value) {
    let trailing = list.trailing().as_str().unwrap_or_default().to_owned();
    if trailing.contains('\n') {
        // The comment after the last item stays on that item's line.
        list.push_formatted(item.decorated(format!("{}\n    ", trailing.trim_end()), ""));
        list.set_trailing("\n");
        list.set_trailing_comma(true);
    } else {
        list.push(item);
    }
}

fn to_toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => "".into(),
        Value::Bool(switch) => (*switch).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(to_toml).collect(),
        Value::Object(table) => {
            let set = table.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, to_toml(value))).collect()
        }
    }
}
