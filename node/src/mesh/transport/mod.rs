//! QUIC endpoints and connections with raw public keys (RFC 7250) on both sides.
//!
//! The TLS handshake proves that each side holds the key that it presents. Whether that key is
//! authorized is checked afterwards, before any stream is used.

pub(super) mod addresses;
pub(super) mod dial;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use orca_protocol::error::Result;
use orca_protocol::frame::Frame;
use orca_protocol::ids::NodeId;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::revision::Revision;
use quinn::crypto::rustls::{HandshakeData, QuicClientConfig, QuicServerConfig};
use quinn::{
    ClientConfig, Connection, Endpoint, EndpointConfig, ServerConfig, TokioRuntime,
    TransportConfig, VarInt,
};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, SignatureScheme};
use socket2::{Domain, Socket, Type};

use super::identity::{self, Identity};
use crate::rpc;

/// Opens an endpoint that both accepts and dials.
pub fn bind(identity: &Identity, address: SocketAddr) -> io::Result<Endpoint> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    // Bursts of pages overflow the default buffer. The OS may grant less than requested.
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    socket.bind(&address.into())?;

    // Both keys survive a restart, so a peer's stale connection gets a stateless reset at its next
    // packet instead of timing out.
    let reset_key = ring::hmac::Key::new(
        ring::hmac::HMAC_SHA256,
        &identity.derive_secret("orca 2027 stateless reset"),
    );
    let id_key = u64::from_le_bytes(orca_protocol::digest(
        identity.derive_secret("orca 2027 connection ids"),
    ));
    let mut config = EndpointConfig::new(Arc::new(reset_key));
    config
        .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
        .min_reset_interval(Duration::from_millis(2));

    let (server, _) = build_configs(identity).map_err(io::Error::other)?;
    let mut endpoint =
        Endpoint::new(config, Some(server), UdpSocket::from(socket), Arc::new(TokioRuntime))?;
    set_identity(&mut endpoint, identity)?;
    Ok(endpoint)
}

/// Presents `identity` on the endpoint's future connections.
pub fn set_identity(endpoint: &mut Endpoint, identity: &Identity) -> io::Result<()> {
    let (server, client) = build_configs(identity).map_err(io::Error::other)?;
    endpoint.set_server_config(Some(server));
    endpoint.set_default_client_config(client);
    Ok(())
}

/// Returns the key that the peer authenticated with.
pub fn get_peer_id(connection: &Connection) -> Option<NodeId> {
    identity::parse_node_id(
        connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?.first()?,
    )
}

/// Returns the newest protocol revision that both ends support, as negotiated by ALPN.
pub fn get_revision(connection: &Connection) -> Revision {
    let agreed = connection
        .handshake_data()
        .and_then(|data| data.downcast::<HandshakeData>().ok()?.protocol);
    let parse =
        |id: Vec<u8>| str::from_utf8(&id).ok()?.strip_prefix(ALPN)?.strip_prefix('.')?.parse().ok();
    agreed.and_then(parse).map_or(Revision::INITIAL, Revision)
}

/// Sends `request` on a new stream and reads the reply. The inner error means that the reply's
/// header is invalid.
pub async fn exchange(connection: &Connection, request: &Frame) -> io::Result<Result<Frame>> {
    let (mut send, mut receive) = connection.open_bi().await?;
    // A peer that refuses a request stops reading it, and its reply says why.
    if send.write_all(request.as_bytes()).await.is_ok() {
        let _ = send.finish();
    }
    let reply = rpc::read_frame(&mut receive, FRAME_BYTES).await;
    // Reading the FIN avoids sending STOP_SENDING. It normally arrives with the last byte.
    let _ = tokio::time::timeout(Duration::ZERO, receive.read_chunk(1, true)).await;
    reply
}

/// One id for each revision, newest first. The server picks the first that the client offers.
fn list_alpn_ids() -> Vec<Vec<u8>> {
    let later = (1..=Revision::CURRENT.0).rev().map(|revision| format!("{ALPN}.{revision}"));
    later.chain([ALPN.to_owned()]).map(String::into_bytes).collect()
}

fn build_configs(
    identity: &Identity,
) -> Result<(ServerConfig, ClientConfig), Box<dyn std::error::Error + Send + Sync>> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds for every target with only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = provider
        .key_provider
        .load_private_key(PrivateKeyDer::Pkcs8(identity.pkcs8().to_vec().into()))?;
    let key = Arc::new(CertifiedKey::new(vec![identity.public_key_info().into()], key));
    let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));

    let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier.clone())
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.clone())));
    server.alpn_protocols = list_alpn_ids();
    server.send_tls13_tickets = 0;
    let mut server = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(server)?));
    server
        .transport_config(build_transport_config())
        .max_incoming(256)
        .incoming_buffer_size(64 << 10)
        .incoming_buffer_size_total(4 << 20);

    let mut client = rustls::ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key)));
    client.alpn_protocols = list_alpn_ids();
    client.resumption = Resumption::disabled();
    let mut client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(client)?));
    client.transport_config(build_transport_config());
    Ok((server, client))
}

/// Returns the limits for an unauthenticated peer; see [`raise_stream_limits`]. The initial MTU is
/// QUIC's 1200, which fits a VPN's 1280.
fn build_transport_config() -> Arc<TransportConfig> {
    let mut congestion = quinn::congestion::CubicConfig::default();
    congestion.initial_window(INITIAL_WINDOW_BYTES);
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(KEEP_ALIVE_INTERVAL))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT.as_millis() as u32).into()))
        .initial_rtt(Duration::from_millis(100))
        .congestion_controller_factory(Arc::new(congestion))
        .max_concurrent_bidi_streams(1_u32.into())
        .max_concurrent_uni_streams(0_u32.into())
        .datagram_receive_buffer_size(None)
        .receive_window((256_u32 << 10).into())
        .send_window(8 << 20);
    Arc::new(config)
}

/// Raises the limits for an authenticated member. Each long-polling read occupies a stream.
pub fn raise_stream_limits(connection: &Connection) {
    connection.set_max_concurrent_bi_streams(1_024_u32.into());
    connection.set_receive_window((8_u32 << 20).into());
}

/// Accepts any Ed25519 key whose holder signs the handshake.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

type Verified = Result<HandshakeSignatureValid, rustls::Error>;

impl AnyKey {
    fn verify(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified {
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! raw_key_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Verified {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verified {
            self.verify(message, key, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    raw_key_checks!();
}

impl ClientCertVerifier for AnyKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    raw_key_checks!();
}

/// TLS requires a server name. Only the key is verified.
pub const SERVER_NAME: &str = "orca";
pub const CLOSED: VarInt = VarInt::from_u32(0);
/// The ALPN id of revision 0, and the prefix of the others. It changes only if the envelope does.
const ALPN: &str = "orca/1";
pub(super) const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(2_500);
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(12);
/// Fits a typical page in the first flight, so that a warm read takes one round trip.
const INITIAL_WINDOW_BYTES: u64 = 128 << 10;
const SOCKET_BUFFER_BYTES: usize = 2 << 20;
