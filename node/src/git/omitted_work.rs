//! Finds work that was done in a worktree but is neither in its files nor reachable from its HEAD.

use orca_protocol::error::Result;
use orca_protocol::methods::code::Oid;

use super::Repository;

/// Describes the locations of this worktree's work that `result` lacks: other branches,
/// detached commits and the stash. Branches and the stash are shared with other worktrees;
/// HEAD's reflog is not. `branch` is the worktree's initial branch.
pub async fn find_omitted_work(
    repository: &Repository,
    result: &Oid,
    branch: String,
) -> Result<Vec<String>> {
    let (reflog, stashes) =
        tokio::join!(read_reflog(repository, "HEAD"), read_reflog(repository, "refs/stash"));
    let reflog: Vec<(&str, &str)> =
        reflog.lines().filter_map(|line| line.split_once(' ')).collect();
    let is_new =
        |subject: &str| subject.starts_with("commit") || subject.starts_with("cherry-pick");
    let created: Vec<&str> =
        reflog.iter().filter(|(_, subject)| is_new(subject)).map(|(commit, _)| *commit).collect();
    let (left, entered): (Vec<&str>, Vec<&str>) = reflog
        .iter()
        .filter_map(|(_, subject)| {
            subject.strip_prefix("checkout: moving from ")?.split_once(" to ")
        })
        .unzip();

    let missing = filter_unreachable(repository, created, &[result.as_str()]).await?;
    let mut locations = list_containing_branches(repository, &missing).await?;
    // The reflog names a detached HEAD by its commit.
    let detached = missing.into_iter().filter(|commit| left.contains(commit)).collect();
    let dangling = filter_unreachable(repository, detached, &["--branches", "--tags"]).await?;
    locations.extend(dangling.iter().map(|commit| format!("the commit {commit}, on no branch")));
    let has_stashed = |branch: &str| stashes.contains(&format!("n {branch}: "));
    if has_stashed(&branch) || entered.into_iter().any(has_stashed) {
        locations.push("the stash".to_owned());
    }
    Ok(locations)
}

/// Returns an empty string if `name` has no reflog, which git reports as an error.
async fn read_reflog(repository: &Repository, name: &str) -> String {
    let args = ["log", "--walk-reflogs", "--max-count=200", "--format=%H %gs", name, "--"];
    repository.git.run(&args).await.unwrap_or_default()
}

/// Returns the `commits` that are not reachable from any of `tips`.
async fn filter_unreachable<'c>(
    repository: &Repository,
    mut commits: Vec<&'c str>,
    tips: &[&str],
) -> Result<Vec<&'c str>> {
    if !commits.is_empty() {
        let unreachable =
            repository.git.run(&[&["rev-list"], &commits[..], &["--not"], tips].concat()).await?;
        commits.retain(|commit| unreachable.contains(commit));
    }
    Ok(commits)
}

async fn list_containing_branches(
    repository: &Repository,
    commits: &[&str],
) -> Result<Vec<String>> {
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let list = ["for-each-ref", "--count=10", "--format=the branch %(refname:short)", "refs/heads"];
    let filters = commits.iter().flat_map(|commit| ["--contains", commit]);
    let args: Vec<&str> = list.into_iter().chain(filters).collect();
    Ok(repository.git.run(&args).await?.lines().map(str::to_owned).collect())
}
