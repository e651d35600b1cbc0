//! What the host cannot tell: which things are buildprep's, and what was there before.

use crate::{failure::refuse, host::files, units::MIB};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

/// The stored records, by name. `Ledger::default()` has no file behind it, and is for work that records nothing.
#[derive(Default)]
pub struct Ledger {
    file: Option<PathBuf>,
    records: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    records: Map<String, Value>,
}

impl Ledger {
    pub fn load(folder: &Path) -> Result<Self> {
        let file = folder.join("ledger.json");
        let records = match files::read_text(&file, MIB)?.map(|text| serde_json::from_str::<Stored>(&text)) {
            None => Map::new(),
            Some(Ok(Stored { version: VERSION, records })) => records,
            Some(Ok(Stored { version, .. })) => {
                refuse!(
                    "{} has format {version} and this buildprep reads {VERSION}; upgrade buildprep",
                    file.display()
                )
            }
            Some(Err(error)) => refuse!(
                "{} is damaged ({error}); restore it, or delete it and lose the means to undo earlier changes",
                file.display()
            ),
        };
        Ok(Self { file: Some(file), records })
    }

    /// A resource's record, or its default if there is none.
    pub fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let record = self.records.get(name).map(T::deserialize).transpose();
        Ok(record.with_context(|| format!("cannot read the ledger's {name} record"))?.unwrap_or_default())
    }

    /// Changes a record. It is on the disk when this returns.
    pub fn update<T>(&mut self, name: &str, change: impl FnOnce(&mut T)) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Default + PartialEq,
    {
        let mut record: T = self.get(name)?;
        change(&mut record);
        if record == self.get(name)? {
            return Ok(());
        }
        if record == T::default() {
            self.records.shift_remove(name);
        } else {
            self.records.insert(name.into(), serde_json::to_value(record)?);
        }
        let file = self.file.as_ref().context("this command keeps no ledger")?;
        let stored = Stored { version: VERSION, records: self.records.clone() };
        files::write_durably(file, &(serde_json::to_string_pretty(&stored)? + "\n"))?;
        super::checkpoint::checkpoint();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    #[test]
    fn records_of_other_resources_survive_an_update() {
        let folder = folder_with(&[("ledger.json", r#"{"version":1,"records":{"later":{"a":1}}}"#)]);
        Ledger::load(folder.path()).unwrap().update("list", |list: &mut Vec<u8>| list.push(7)).unwrap();
        let ledger = Ledger::load(folder.path()).unwrap();
        assert_eq!(ledger.get::<Vec<u8>>("list").unwrap(), [7]);
        assert_eq!(ledger.records["later"]["a"], 1);
    }

    #[test]
    fn a_newer_or_damaged_ledger_is_refused() {
        for (text, remedy) in [(r#"{"version":2}"#, "upgrade"), ("{", "restore it")] {
            let error = Ledger::load(folder_with(&[("ledger.json", text)]).path()).err().unwrap();
            assert!(error.to_string().contains(remedy), "{error}");
        }
    }
}
