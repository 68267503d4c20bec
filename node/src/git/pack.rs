//! Transfers git objects over a stream, as a pack in raw frames. An empty frame ends the pack.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::code::{HaveList, Oid};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub use super::repository::read_shallow_commits;
use super::{Git, wait_for_output, write_input};
use crate::rpc;

/// Returns the newest commits under the refs that start with `prefix`, and their parents.
pub async fn list_haves(git: &Git, git_dir: &Path, prefix: &str) -> Result<HaveList> {
    let args = [
        "for-each-ref",
        "--sort=-creatordate",
        "--count=64",
        "--format=%(objectname) %(parent)",
        prefix,
    ];
    let listed = git.run(&args).await?;
    let commits = listed.split_whitespace().filter_map(|word| word.to_owned().try_into().ok());
    Ok(HaveList { commits: commits.collect(), shallow: read_shallow_commits(git_dir) })
}

/// Returns `haves` without the commits that this repository lacks.
pub async fn filter_haves(git: &Git, haves: HaveList) -> Result<HaveList> {
    let offered: Vec<String> =
        haves.commits.iter().map(|commit| format!("{commit}^{{commit}}")).collect();
    Ok(HaveList { commits: git.resolve(&offered).await?.into_iter().flatten().collect(), ..haves })
}

/// Sends the objects that are reachable from `tip` but not from `haves`, and adds their size to
/// `byte_count`. This repository must have every commit in `haves`.
pub async fn send(
    git: &Git,
    tip: &Oid,
    haves: &HaveList,
    stream: &mut (impl AsyncWrite + Unpin),
    byte_count: &AtomicU64,
) -> Result<()> {
    if haves.commits.contains(tip) {
        return write_frame(stream, Frame::raw(&[])).await;
    }
    let mut revisions: String =
        haves.shallow.iter().map(|commit| format!("--shallow {commit}\n")).collect();
    revisions += &format!("{tip}\n--not\n");
    revisions.extend(haves.commits.iter().map(|commit| format!("{commit}\n")));

    // `--shallow` also omits the objects of snapshots in `haves` that are not ancestors of
    // `tip`.
    let args = [
        "pack-objects",
        "--revs",
        "--thin",
        "--shallow",
        "--delta-base-offset",
        "--stdout",
        "--quiet",
    ];
    let mut child = git.spawn(&args)?;
    let (input, pack) = (child.stdin.take(), child.stdout.take());
    let forward = async {
        let _ = write_input(input, revisions.as_bytes()).await;
        let (mut pack, mut chunk) = (pack.expect("the output is piped"), vec![0; CHUNK_BYTES]);
        while let count @ 1.. =
            pack.read(&mut chunk).await.map_err(|error| Error::runtime("read from git", error))?
        {
            write_frame(stream, Frame::raw(&chunk[..count])).await?;
            byte_count.fetch_add(count as u64, Ordering::Relaxed);
        }
        Ok(())
    };
    tokio::try_join!(forward, wait_for_output(child, &args))?;
    write_frame(stream, Frame::raw(&[])).await
}

/// Receives a pack into `scratch`, and moves it into `git_dir` once it is complete and
/// verified. Both must be on the same file system.
pub async fn receive(
    git: &Git,
    (git_dir, scratch): (&Path, &Path),
    stream: &mut (impl AsyncRead + Unpin),
    byte_count: &AtomicU64,
) -> Result<()> {
    let mut frame = read_frame(stream).await?;
    if frame.raw_body()?.is_empty() {
        return Ok(());
    }
    let to_error = |error| Error::runtime("store the code", error);
    // `git gc` removes a directory with this prefix if this process dies.
    let directory = tempfile::Builder::new()
        .prefix("tmp_objdir-orca-")
        .tempdir_in(scratch)
        .map_err(to_error)?;
    let file = directory.path().join("incoming.pack");
    let args = ["index-pack", "--stdin", "--fix-thin", FSCK_OPTIONS, &file.to_string_lossy()];
    let mut child = git.spawn(&args)?;
    let mut input = child.stdin.take().expect("the input is piped");
    let forward = async move {
        while let chunk @ [_, ..] = frame.raw_body()? {
            if input.write_all(chunk).await.is_err() {
                break;
            }
            byte_count.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            frame = read_frame(stream).await?;
        }
        Ok(())
    };
    let ((), output) = tokio::try_join!(forward, wait_for_output(child, &args))?;
    let name: String = output
        .iter()
        .skip("pack\t".len())
        .take_while(|byte| byte.is_ascii_hexdigit())
        .map(|byte| char::from(*byte))
        .collect();
    let destination = git_dir.join("objects/pack").join(format!("pack-{name}"));
    // Move the index last, since it makes the pack visible to git.
    let persist = |kind| match destination.with_extension(kind) {
        destination if destination.exists() => Ok(()),
        destination => fs::rename(file.with_extension(kind), destination),
    };
    ["pack", "idx"].into_iter().try_for_each(persist).map_err(to_error)
}

pub async fn write<T: Serialize>(
    stream: &mut (impl AsyncWrite + Unpin),
    item: Result<T>,
) -> Result<()> {
    write_frame(stream, Frame::reply(&item)).await
}

pub async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    read_frame(stream).await?.result()
}

async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: Frame) -> Result<()> {
    stream.write_all(frame.as_bytes()).await.map_err(connection_lost_error)
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Result<Frame> {
    rpc::read_frame(stream, FRAME_BYTES).await.map_err(connection_lost_error)?
}

fn connection_lost_error(_: io::Error) -> Error {
    Error::new(
        ErrorCode::RemoteRuntimeUnavailable,
        "The link broke while the code was on its way. Nothing of it was kept.",
    )
    .with_next_step("Run the command again once `orca mesh list` shows the node.")
}

/// Every fsck check except those for harmless defects that are common in old histories.
const FSCK_OPTIONS: &str = "--strict=zeroPaddedFilemode=ignore,zeroPaddedDate=ignore,badFilemode=ignore,badDate=ignore,\
    badDateOverflow=ignore,badTimezone=ignore,badEmail=ignore,badName=ignore,missingEmail=ignore,multipleAuthors=ignore,\
    missingNameBeforeEmail=ignore,missingSpaceBeforeDate=ignore,missingSpaceBeforeEmail=ignore";
const CHUNK_BYTES: usize = 64 << 10;
