//! The bytes of a commit. They depend on its version, so each attempt makes them anew.

use std::borrow::Cow;

use bytes::Bytes;
use prodelta_core::{Error, Result};
use prodelta_log::actions::{Action, CommitInfo, DataFile, DomainMetadata, Metadata};
use prodelta_log::commits::read_commit;
use prodelta_log::configuration::property;
use prodelta_log::segment::commit_name;
use prodelta_snapshot::Snapshot;
use serde_json::{Map, Value, json};

use super::TransactionState;

pub(crate) const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";
pub(super) const ROW_IDS_PRESERVED: &str = "delta.rowTracking.preserved";

impl TransactionState {
    pub(super) async fn render(&self, id: &str) -> Result<Bytes> {
        let mut out = Vec::new();
        self.render_all_but_additions(id, self.in_commit_timestamp().await?, &mut out)?;
        self.render_additions(&mut out).await?;
        self.change_files.iter().try_for_each(|file| Action::Cdc(file).write_line(&mut out))?;
        Ok(out.into())
    }

    pub(super) fn render_all_but_additions(
        &self,
        id: &str,
        timestamp: Option<i64>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        // In-commit timestamps require this action to be the first.
        Action::CommitInfo(&self.commit_info(id, timestamp)?).write_line(out)?;
        if let Some(config) = &self.new_config {
            let old = self.base.as_ref().map(Snapshot::config);
            if old.is_none_or(|old| old.protocol() != config.protocol()) {
                Action::Protocol(config.protocol()).write_line(out)?;
            }
            let metadata = self.dated(config.metadata(), timestamp)?;
            if old.is_none_or(|old| *old.metadata() != metadata) {
                Action::MetaData(&metadata).write_line(out)?;
            }
        }
        self.transactions.values().try_for_each(|txn| Action::Txn(txn).write_line(out))?;
        for domain in
            self.domains.values().filter(|it| it.domain != ROW_TRACKING_DOMAIN || it.removed)
        {
            Action::DomainMetadata(domain).write_line(out)?;
        }
        (self.removed.iter().chain(&self.tombstones))
            .try_for_each(|file| Action::Remove(file).write_line(out))
    }

    /// Writes the `add` actions, with fresh row IDs for the files that need them.
    async fn render_additions(&self, out: &mut Vec<u8>) -> Result<()> {
        let files = || self.added.iter().chain(&self.amended);
        if !self.config()?.assigns_row_ids() || files().next().is_none() {
            return files().try_for_each(|file| Action::Add(file).write_line(out));
        }
        let old_mark = self.row_id_high_water_mark().await?;
        let mut mark = old_mark;
        for file in files() {
            let mut file = Cow::Borrowed(file);
            if file.base_row_id.is_none() {
                let first = mark.saturating_add(1);
                mark = last_row_id(&file, first)?;
                file.to_mut().base_row_id = Some(first);
            }
            if file.default_row_commit_version.is_none() {
                file.to_mut().default_row_commit_version = Some(self.next_version().cast_signed());
            }
            Action::Add(&file).write_line(out)?;
        }
        if mark == old_mark {
            return Ok(());
        }
        let domain = DomainMetadata {
            domain: ROW_TRACKING_DOMAIN.to_owned(),
            configuration: json!({HIGH_WATER_MARK: mark}).to_string(),
            removed: false,
        };
        Action::DomainMetadata(&domain).write_line(out)
    }

    /// The highest row ID given out so far, or -1.
    async fn row_id_high_water_mark(&self) -> Result<i64> {
        let Some(base) = &self.base else { return Ok(-1) };
        let Some(domain) = base.domains().await?.remove(ROW_TRACKING_DOMAIN) else { return Ok(-1) };
        let configuration = serde_json::from_str::<Value>(&domain.configuration).ok();
        configuration.and_then(|configuration| configuration[HIGH_WATER_MARK].as_i64()).ok_or_else(
            || Error::corrupt(format!("domain `{ROW_TRACKING_DOMAIN}` has no `{HIGH_WATER_MARK}`")),
        )
    }

    /// This commit's time if the table logs it: now, but later than the commit before.
    async fn in_commit_timestamp(&self) -> Result<Option<i64>> {
        if self.config()?.in_commit_timestamps_since()?.is_none() {
            return Ok(None);
        }
        let now = self.context().now_ms();
        Ok(Some(match &self.base {
            Some(base) => now.max(commit_time(base).await?.saturating_add(1)),
            None => now,
        }))
    }

    /// `metadata`, saying since when there are in-commit timestamps if this commit starts them.
    fn dated(&self, metadata: &Metadata, timestamp: Option<i64>) -> Result<Metadata> {
        let mut metadata = metadata.clone();
        let Some(old) = self.base.as_ref().map(Snapshot::config) else { return Ok(metadata) };
        let keys = [property::IN_COMMIT_TIMESTAMPS_VERSION, property::IN_COMMIT_TIMESTAMPS_TIME];
        let values = match (timestamp, old.in_commit_timestamps_since()?) {
            (None, _) => [None, None],
            (Some(_), Some(_)) => keys.map(|key| old.property(key).map(str::to_owned)),
            (Some(time), None) => [Some(self.next_version().to_string()), Some(time.to_string())],
        };
        for (key, value) in keys.into_iter().zip(values) {
            metadata.configuration.remove(key);
            metadata.configuration.extend(value.map(|value| (key.to_owned(), value)));
        }
        Ok(metadata)
    }

    /// Spark parses this action into fixed types: metrics and tags must be text.
    fn commit_info(&self, id: &str, timestamp: Option<i64>) -> Result<CommitInfo> {
        let (description, options) = (&self.description, &self.request.options);
        let metrics = description.metrics.iter();
        let metrics: Map<_, _> = metrics.map(|(k, n)| (k.clone(), n.to_string().into())).collect();
        let preserved = (!description.loses_row_ids).to_string();
        let tags = self.config()?.tracks_rows().then(|| json!({ROW_IDS_PRESERVED: preserved}));
        let mut info = json!({
            "inCommitTimestamp": timestamp,
            "timestamp": timestamp.unwrap_or_else(|| self.context().now_ms()),
            "operation": description.operation,
            "operationParameters": description.parameters,
            "readVersion": self.base.as_ref().map(Snapshot::version),
            "isolationLevel": format!("{:?}", self.isolation()?),
            "isBlindAppend": self.is_blind_append(),
            "operationMetrics": metrics,
            "userName": options.user.clone().or_else(|| self.context().user()),
            "userMetadata": options.message,
            "tags": tags,
            "engineInfo": prodelta_core::ENGINE,
            "txnId": id,
        });
        if let Some(info) = info.as_object_mut() {
            info.retain(|_, value| !value.is_null());
            info.extend(options.metadata.iter().map(|(key, text)| (key.clone(), json!(text))));
        }
        Ok(CommitInfo(info))
    }
}

fn last_row_id(file: &DataFile, first: i64) -> Result<i64> {
    let uncounted = || Error::invalid("a file without a row count cannot get row IDs");
    let rows = file.num_records().ok_or_else(|| uncounted().with_file(&file.path))?;
    (first - 1).checked_add_unsigned(rows).ok_or_else(|| Error::invalid("the row IDs are used up"))
}

async fn commit_time(state: &Snapshot) -> Result<i64> {
    let (log, version) = (state.log(), state.version());
    if state.config().in_commit_timestamps_since()?.is_none() {
        let file = log.commit_file_info(version).await?;
        return Ok(file.map_or(0, |file| file.modified_ms));
    }
    let checksum = state.checksum().filter(|checksum| checksum.version == version);
    if let Some(time) = checksum.and_then(|checksum| checksum.in_commit_timestamp_opt) {
        return Ok(time);
    }
    let info = read_commit(log, version, None).await?.commit_info;
    info.and_then(|info| info.in_commit_timestamp()).ok_or_else(|| {
        Error::corrupt("the commit has no in-commit timestamp").with_file(commit_name(version))
    })
}
