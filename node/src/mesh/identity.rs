//! A node's Ed25519 key, and the statements that it signs.

use orca_protocol::codec;
use orca_protocol::error::{Error, Result};
use orca_protocol::ids::NodeId;
use orca_protocol::methods::mesh::{Claim, Statement, StatementId};
use rcgen::{KeyPair, PKCS_ED25519, PublicKeyData, SigningKey};
use ring::signature::{ED25519, UnparsedPublicKey};

pub struct Identity {
    key: KeyPair,
    id: NodeId,
}

impl Identity {
    pub fn generate() -> Result<Self> {
        Self::new(KeyPair::generate_for(&PKCS_ED25519))
    }

    pub fn from_pkcs8(pkcs8: &[u8]) -> Result<Self> {
        Self::new(KeyPair::from_pkcs8_der_and_sign_algo(&pkcs8.into(), &PKCS_ED25519))
    }

    fn new(key: Result<KeyPair, rcgen::Error>) -> Result<Self> {
        let key = key.map_err(|error| Error::runtime("load the node's key", error))?;
        let id = parse_node_id(&key.subject_public_key_info())
            .ok_or_else(|| Error::runtime("load the node's key", "it is not Ed25519"))?;
        Ok(Self { key, id })
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn pkcs8(&self) -> &[u8] {
        self.key.serialized_der()
    }

    /// Returns the public key as a DER SubjectPublicKeyInfo.
    pub fn public_key_info(&self) -> Vec<u8> {
        self.key.subject_public_key_info()
    }

    /// Derives a secret from the private key. `context` is the BLAKE3 key-derivation context.
    pub fn derive_secret(&self, context: &str) -> [u8; 32] {
        blake3::derive_key(context, self.pkcs8())
    }

    pub fn sign(&self, claim: &Claim) -> Statement {
        let claim = codec::encode(claim);
        let signature =
            self.key.sign(&build_signed_message(&claim)).expect("Ed25519 signing cannot fail");
        Statement { author: self.id, claim, signature }
    }
}

pub fn has_valid_signature(statement: &Statement) -> bool {
    let key = UnparsedPublicKey::new(&ED25519, statement.author.0);
    key.verify(&build_signed_message(&statement.claim), &statement.signature).is_ok()
}

pub fn statement_id(statement: &Statement) -> StatementId {
    orca_protocol::digest([&statement.author.0[..], &statement.claim].concat())
}

/// Parses a node id from a DER SubjectPublicKeyInfo.
pub fn parse_node_id(public_key_info: &[u8]) -> Option<NodeId> {
    public_key_info.strip_prefix(&ED25519_INFO_PREFIX)?.try_into().ok().map(NodeId)
}

/// The prefix separates statement signatures from TLS signatures by the same key.
fn build_signed_message(claim: &[u8]) -> Vec<u8> {
    [b"orca statement\0", claim].concat()
}

/// The DER bytes before the key in a SubjectPublicKeyInfo (RFC 8410, section 4).
const ED25519_INFO_PREFIX: [u8; 12] =
    [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_keeps_its_released_id_and_signed_bytes() {
        let statement = Statement { author: NodeId([1; 32]), claim: vec![2], signature: vec![3] };
        let input = [[1; 32].as_slice(), &[2]].concat();
        assert_eq!(statement_id(&statement), blake3::hash(&input).as_bytes()[..16]);
        assert_eq!(build_signed_message(&statement.claim), b"orca statement\0\x02");
    }
}
