//! The types of the JSON that the database holds.
//!
//! Their field and variant names are the stored format, and a snapshot test pins each. A new field
//! needs `#[serde(default)]`; any other change needs a migration.

pub mod dispatch;
pub mod event;
pub mod launch;
pub mod mail;
pub mod worker;

/// Fails unless `stored` decodes as `T`, and each of its fields has the same value when it is
/// encoded again. `T` may have gained fields.
#[cfg(test)]
fn assert_keeps_every_field<T: serde::Serialize + serde::de::DeserializeOwned>(
    stored: &serde_json::Value,
) {
    fn assert_contains(actual: &serde_json::Value, expected: &serde_json::Value, path: &str) {
        match expected.as_object() {
            Some(fields) => fields.iter().for_each(|(name, value)| {
                assert_contains(&actual[name], value, &format!("{path}.{name}"));
            }),
            None => assert_eq!(actual, expected, "the stored field {path} was not kept"),
        }
    }
    assert_contains(&serde_json::to_value(T::deserialize(stored).unwrap()).unwrap(), stored, "");
}
pub mod team;
