//! One request and one reply on a stream, whether local or QUIC.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use orca_protocol::error::{Error, Result};
use orca_protocol::frame::{Frame, HEADER_BYTES, Method, PartialFrame};
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::revision::Revision;
use serde::de::DeserializeOwned;
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, copy_buf, duplex,
    sink, split,
};
use tokio::time::timeout;

use crate::platform;

/// Reads one frame. The inner error is a refusal of its header.
pub async fn read_frame(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> io::Result<Result<Frame>> {
    let header = read_header(stream).await?;
    read_body(stream, header, limit).await
}

pub async fn read_header(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; HEADER_BYTES]> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await?;
    Ok(header)
}

pub async fn read_body(
    stream: &mut (impl AsyncRead + Unpin),
    header: [u8; HEADER_BYTES],
    limit: usize,
) -> io::Result<Result<Frame>> {
    let mut partial = match PartialFrame::new(header, limit) {
        Ok(partial) => partial,
        Err(error) => return Ok(Err(error)),
    };
    stream.read_exact(partial.body_mut()).await?;
    Ok(Ok(partial.finish()))
}

/// A request that is encoded once its receiver's revision is known.
#[derive(Clone, Copy)]
pub struct OutgoingRequest<'a> {
    /// An error is the reply to give in place of sending anything.
    pub encode: &'a (dyn Fn(Revision) -> Result<Frame, Frame> + Sync),
    pub opens_stream: bool,
    /// How long the receiver may hold the request before it answers.
    pub hold: Duration,
}

/// Sends `request` to the process at `endpoint`.
pub(crate) async fn send_local(
    endpoint: &Path,
    request: &Frame,
    opens_stream: bool,
) -> io::Result<Reply> {
    send_on_stream(platform::connect(endpoint).await?, request, opens_stream).await
}

/// What a request gets: one frame or, after an empty result, a stream that stays open.
pub enum Reply {
    Frame(Frame),
    Stream(Duplex),
}

impl From<Frame> for Reply {
    fn from(frame: Frame) -> Self {
        Self::Frame(frame)
    }
}

impl Reply {
    /// Reads this as the reply of a method that opens no stream.
    pub fn result<T: DeserializeOwned>(self) -> Result<T> {
        match self {
            Self::Frame(frame) => frame.result(),
            Self::Stream(_) => Err(Error::invalid("The method opens a stream.")),
        }
    }

    /// Reads this as the reply of a method that opens one.
    pub fn stream(self) -> Result<Duplex> {
        match self {
            Self::Frame(frame) => {
                frame.result().and_then(|()| Err(Error::invalid("The method opens no stream.")))
            }
            Self::Stream(stream) => Ok(stream),
        }
    }
}

pub type Duplex = Box<dyn Stream>;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Serves the request on a local stream. The handler is dropped if its caller goes away.
pub async fn serve_local<F>(mut stream: impl Stream, handler: impl FnOnce(Frame) -> F)
where
    F: Future<Output = Reply>,
{
    let reply = match timeout(STALL_TIMEOUT, read_frame(&mut stream, FRAME_BYTES)).await {
        Ok(Ok(Ok(request))) if request.revision() > Revision::CURRENT => {
            Frame::revision_refusal(Revision::CURRENT).into()
        }
        Ok(Ok(Ok(request))) => tokio::select! {
            biased;
            reply = handler(request) => reply,
            _ = stream.read_u8() => return,
        },
        Ok(Ok(Err(refusal))) => Frame::error(refusal).into(),
        Ok(Err(_)) | Err(_) => return,
    };
    let reply = match reply {
        Reply::Frame(frame) => frame,
        Reply::Stream(served) => return splice(stream, served).await,
    };
    let deliver = async {
        stream.write_all(reply.as_bytes()).await?;
        // Closing a named pipe first could discard what its reader has not taken yet.
        stream.read_u8().await
    };
    let _ = timeout(STALL_TIMEOUT, deliver).await;
}

/// Accepts a caller's request, and then passes bytes both ways until either side has gone.
pub async fn splice(caller: impl Stream, served: Duplex) {
    let ((from_caller, mut to_caller), (from_served, mut to_served)) =
        (split(caller), split(served));
    let mut to_server = pin!(async {
        let mut from_caller = BufReader::with_capacity(STREAM_BYTES, from_caller);
        // A server that has stopped listening may still have to say why.
        if copy_buf(&mut from_caller, &mut to_served).await.is_err() {
            let _ = copy_buf(&mut from_caller, &mut sink()).await;
        }
    });
    let to_client = async {
        to_caller.write_all(Frame::reply(&Ok(())).as_bytes()).await?;
        copy_buf(&mut BufReader::with_capacity(STREAM_BYTES, from_served), &mut to_caller).await?;
        to_caller.shutdown().await
    };
    tokio::select! {
        _ = to_client => drop(timeout(LINGER_TIMEOUT, to_server).await),
        () = &mut to_server => {}
    }
}

/// Sends `request` and reads its reply. With `opens_stream`, an empty result hands `stream` over.
pub async fn send_on_stream(
    mut stream: impl Stream + 'static,
    request: &Frame,
    opens_stream: bool,
) -> io::Result<Reply> {
    // A receiver that refuses the request stops reading it, and its reply says why.
    let _ = stream.write_all(request.as_bytes()).await;
    let reply = read_frame(&mut stream, FRAME_BYTES).await?.unwrap_or_else(Frame::error);
    if opens_stream && reply.to_error().is_none() {
        return Ok(Reply::Stream(Box::new(stream)));
    }
    Ok(reply.into())
}

/// A stream whose other end `task` has, in a task of its own.
pub fn spawn_duplex<F>(task: impl FnOnce(DuplexStream) -> F) -> Duplex
where
    F: Future<Output = ()> + Send + 'static,
{
    let (local_end, task_end) = duplex(STREAM_BYTES);
    tokio::spawn(task(task_end));
    Box::new(local_end)
}

/// Decodes `request` as the handler's method, and encodes what the handler returns. For a pane
/// host and the mesh's handshake, which have no [`super::Router`].
pub async fn handle_unary<M, F>(request: &Frame, handler: impl FnOnce(M) -> F) -> Reply
where
    M: Method,
    F: Future<Output = Result<M::Reply>>,
{
    match request.body() {
        Ok(method) => Frame::reply_at(request.revision(), &handler(method).await).into(),
        Err(error) => Frame::error(error).into(),
    }
}

/// Like [`handle_unary`], for a method whose stream stays open.
pub async fn handle_stream<M, F>(request: &Frame, handler: impl FnOnce(M) -> F) -> Reply
where
    M: Method<Reply = ()>,
    F: Future<Output = Result<Duplex>>,
{
    let opened = async { handler(request.body()?).await };
    opened.await.map_or_else(|error| Frame::error(error).into(), Reply::Stream)
}

/// How long a request may take to arrive, or a reply to be taken.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a caller has to take a stream's last bytes.
const LINGER_TIMEOUT: Duration = Duration::from_millis(500);
const STREAM_BYTES: usize = 64 << 10;
