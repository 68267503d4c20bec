//! The idempotency records of the team tools.
//!
//! Their digests are stored, so the method names and the encoded inputs must not change.

use orca_protocol::status::PermissionMode;

use crate::store::requests::Request;

pub(super) fn new_start_team_request(id: String, mode: Option<&PermissionMode>) -> Request {
    Request::new(id, "start_team", &mode)
}

pub(super) fn new_end_team_request(id: String) -> Request {
    Request::new(id, "end_team", &())
}

/// Serves `interrupt_worker` too. `recipient` is the name as the caller gave it.
pub(super) fn new_send_request(
    id: String,
    recipient: &str,
    text: &str,
    interrupt: bool,
) -> Request {
    Request::new(id, "send_to_worker", &(recipient, text, interrupt))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::open_in_memory;

    #[test]
    fn each_digest_equals_the_released_one() {
        let db = open_in_memory();
        let id = || "req_1".to_owned();
        for (request, expected) in [
            (new_start_team_request(id(), None), "85066dcc58e73baacd85d21b91473d74"),
            (
                new_start_team_request(id(), Some(&PermissionMode::Auto)),
                "a6af4e7c79f7741cf59e8fa8713bf503",
            ),
            (
                new_start_team_request(id(), Some(&PermissionMode::Bypass)),
                "190094d1070512368bb1be8751b6930f",
            ),
            (new_end_team_request(id()), "2e0c5d63127e52721598c07d60eeaa28"),
            (
                new_send_request(id(), "worker_c0c03b31a4c6", "SAY answered", false),
                "b851439e811d4e3dbba8e1276206d539",
            ),
        ] {
            request.save_receipt(&db, &(), false).unwrap();
            let sql = "SELECT lower(hex(digest)) FROM requests";
            assert_eq!(db.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap(), expected);
        }
    }
}
