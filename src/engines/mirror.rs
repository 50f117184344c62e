//! Keeping the journal in step with an agent's transcript, and starting a transcript from it.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::transcript_files::{claim, own_transcripts, read_from};
use super::translation::LaunchPlan;
use super::vendor::{TranscriptCursor, TranscriptPart, Vendor};
use super::{handover, limits};
use crate::agent::Conversation;
use crate::conversation::{Block, Message, Role, Usage};
use crate::files::{self, Readers};
use crate::protocol::{Event, RecentMessages};
use crate::store::{Entry, EntryId, SessionSetup};
use crate::text;

const PLACE_MARK: &str = "transcript";

/// How far a transcript has been read. It is kept as a mark of the session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptPlace {
    pub engine: String,
    pub id: String,
    pub file: PathBuf,
    pub offset: u64,
    /// The journal's last message at that point. With any other, the two have parted.
    pub last: Option<EntryId>,
    pub cursor: TranscriptCursor,
    /// The journal has a message of the user's that the transcript has yet to show.
    pub awaits_echo: bool,
    /// A digest of the settings that the agent would restore from it. Empty if there are none.
    pub basis: String,
}

pub struct Mirror {
    vendor: &'static dyn Vendor,
    pub place: TranscriptPlace,
    /// What the agent was told beside the user's next message.
    pub context: Vec<Block>,
    /// The length of the file when it was last looked at.
    seen: u64,
    /// The file that the agent was started on, and its length then.
    opened: (PathBuf, u64),
}

/// What one look at the transcript has brought.
#[derive(Default)]
pub struct MirrorNews {
    pub messages: Vec<Arc<Message>>,
    pub has_request: bool,
    pub rounds: u32,
    pub error: Option<(String, String)>,
}

impl TranscriptPlace {
    pub fn of(setup: &SessionSetup) -> Option<Self> {
        Self::deserialize(setup.marks.get(PLACE_MARK)?).ok()
    }

    pub fn is_in_step(&self, conversation: &Conversation) -> bool {
        self.last == conversation.window().ids.last().copied()
    }

    /// Records that the two are in step now.
    pub fn save(&mut self, conversation: &mut Conversation) -> Result<()> {
        self.last = conversation.window().ids.last().copied();
        self.store(conversation)
    }

    fn store(&self, conversation: &mut Conversation) -> Result<()> {
        let mark = serde_json::to_value(self)?;
        conversation.journal.change_setup(|setup| drop(setup.marks.insert(PLACE_MARK.into(), mark)))
    }
}

impl Mirror {
    fn at(vendor: &'static dyn Vendor, place: TranscriptPlace) -> Self {
        let opened = (place.file.clone(), place.offset);
        Self { vendor, seen: place.offset, opened, place, context: Vec::new() }
    }

    /// The session's transcript, if it still ends where the journal does.
    pub fn resume(
        conversation: &Conversation,
        vendor_of: impl Fn(&str) -> Option<&'static dyn Vendor>,
    ) -> Option<Self> {
        let place = TranscriptPlace::of(&conversation.journal.session().setup)?;
        let is_whole = || fs::metadata(&place.file).is_ok_and(|it| it.len() >= place.offset);
        let vendor =
            vendor_of(&place.engine).filter(|_| place.is_in_step(conversation) && is_whole())?;
        Some(Self::at(vendor, place))
    }

    /// Goes on with the session's transcript, or else writes a new one from the journal. Either
    /// way, the plan then names it.
    pub fn open(
        vendor: &'static dyn Vendor,
        conversation: &mut Conversation,
        plan: &mut LaunchPlan<'_>,
    ) -> Result<Self> {
        let lasting = Some(vendor.lasting_settings(plan)).filter(|it| !it.is_empty());
        let basis = lasting.map(|it| blake3::hash(it.join("\0").as_bytes()).to_string());
        let is_replaced = basis.is_some() && vendor.flags_beat_transcript();
        let basis = basis.unwrap_or_default();
        let home = vendor.home(plan.program, plan.paths);
        let mut earlier =
            Self::resume(conversation, |name| (name == vendor.name()).then_some(vendor));
        if let Some(earlier) = &mut earlier {
            earlier.sync(conversation, true)?;
        }
        let can_go_on = |Self { place, .. }: &Self| {
            !place.awaits_echo
                && (is_replaced || place.basis == basis)
                && place.file.starts_with(&home)
                && place.last.is_some()
        };
        if let Some(mut mirror) = earlier.filter(can_go_on) {
            if mirror.place.basis != basis {
                mirror.place.basis = basis;
                mirror.place.store(conversation)?;
            }
            plan.transcript_id.clone_from(&mirror.place.id);
            plan.transcript = Some(mirror.place.file.clone());
            return Ok(Self::at(vendor, mirror.place));
        }
        handover::close_open_calls(conversation)?;
        plan.transcript_id = uuid::Uuid::new_v4().to_string();
        let (file, text) = vendor.write(plan, &handover::turns(&conversation.window().messages));
        let mut place = TranscriptPlace {
            engine: vendor.name().into(),
            id: plan.transcript_id.clone(),
            file: file.clone(),
            offset: text.len() as u64,
            basis,
            ..TranscriptPlace::default()
        };
        vendor.read(&text, &mut place.cursor, true);
        claim(conversation, &file)?;
        if !text.is_empty() {
            file.parent().map(files::create_private_dir).transpose()?;
            files::replace(&file, text.as_bytes(), Readers::OwnerOnly)?;
            plan.transcript = Some(file);
        }
        place.save(conversation)?;
        Ok(Self::at(vendor, place))
    }

    /// Journals a message of the user's that the agent is about to get.
    pub fn commit_request(
        &mut self,
        conversation: &mut Conversation,
        request: Message,
    ) -> Result<()> {
        conversation.commit_request(vec![Entry::Message(request.into())])?;
        conversation.config.session.checkpoints.start_baseline();
        self.place.awaits_echo = true;
        self.place.save(conversation)
    }

    /// Journals a reply that the transcript does not show.
    pub fn commit_answer(
        &mut self,
        conversation: &mut Conversation,
        text: &str,
        model: &str,
    ) -> Result<()> {
        conversation.config.supervisor.narrate(Event::Text(text.into()));
        let reply = Message::assistant(vec![Block::Text(text.into())], model);
        conversation.commit(vec![Entry::Message(reply.into())])?;
        self.place.awaits_echo = false;
        self.place.save(conversation)
    }

    /// Goes over to the transcript that a hook names. It `is_own` if the agent has just begun it.
    pub fn follow(
        &mut self,
        conversation: &mut Conversation,
        (id, file): (&str, &Path),
        is_own: bool,
    ) -> Result<MirrorNews> {
        if files::resolve(file) == files::resolve(&self.place.file) {
            return Ok(MirrorNews::default());
        }
        self.sync(conversation, true)?;
        let is_same = id == self.place.id;
        if is_own || is_same {
            claim(conversation, file)?;
        }
        // Only the file's name was foreseen wrongly.
        let is_unwritten = is_same && self.place.offset == 0;
        (self.place.id, self.place.file) = (id.into(), file.into());
        match is_unwritten {
            true => self.place.save(conversation).map(|()| MirrorNews::default()),
            false => self.start_over(conversation, false, false),
        }
    }

    /// Claude Code moves its transcript when it enters or leaves a worktree of its own.
    pub fn follow_move(
        &mut self,
        conversation: &mut Conversation,
        (id, file): (&str, &Path),
    ) -> Result<()> {
        let place = &mut self.place;
        if id != place.id || file == place.file || place.file.exists() || !file.is_file() {
            return Ok(());
        }
        let earlier = std::mem::replace(&mut place.file, file.into());
        if own_transcripts(&conversation.journal.session().setup).contains(&earlier) {
            claim(conversation, file)?;
        }
        place.store(conversation)
    }

    /// Journals what the transcript has gained.
    pub fn sync(&mut self, conversation: &mut Conversation, is_final: bool) -> Result<MirrorNews> {
        let length = fs::metadata(&self.place.file).map_or(0, |it| it.len());
        let is_unchanged = std::mem::replace(&mut self.seen, length) == length;
        if length <= self.place.offset || (is_unchanged && !is_final) {
            return Ok(MirrorNews::default());
        }
        let text = read_from(&self.place.file, self.place.offset)?;
        let part = self.vendor.read(&text, &mut self.place.cursor, is_final);
        if part.has_branched {
            charge(conversation, part.charges)?;
            return self.start_over(conversation, is_final, true);
        }
        self.place.offset += part.bytes as u64;
        self.commit(conversation, part)
    }

    /// Reads the whole transcript, and takes the journal back to where the two last agree. If it
    /// `has_branched`, its last request is new, even where that repeats the one that was taken back.
    fn start_over(
        &mut self,
        conversation: &mut Conversation,
        is_final: bool,
        has_branched: bool,
    ) -> Result<MirrorNews> {
        let (inherited, place) = (self.vendor.inherited(&self.place.file), &mut self.place);
        let text = [inherited.as_str(), &read_from(&place.file, 0)?].concat();
        (place.cursor, place.awaits_echo) = Default::default();
        let TranscriptPart { mut entries, bytes, is_damaged, .. } =
            self.vendor.read(&text, &mut place.cursor, is_final);
        place.offset = bytes.saturating_sub(inherited.len()) as u64;
        entries.drain(..last_compaction(&entries).map_or(0, |kept| kept.start));

        let window = conversation.window();
        let ours =
            window.messages.iter().zip(&window.ids).filter(|(message, _)| message.is_request());
        let ours = Vec::from_iter(ours.map(|(message, id)| (message.text(), *id)));
        let theirs = entries.iter().enumerate().filter_map(|(at, entry)| {
            entry.message().filter(|it| it.is_request()).map(|request| (request.text(), at))
        });
        let theirs = Vec::from_iter(theirs);
        let earlier = &theirs[..theirs.len().saturating_sub(has_branched.into())];
        let agreed = ours.iter().zip(earlier).take_while(|(a, b)| gist(&a.0) == gist(&b.0)).count();
        if agreed == 0 && !window.messages.is_empty() {
            conversation.commit(vec![Entry::Clear])?;
        } else if let Some((_, parted)) = ours.get(agreed) {
            take_back(conversation, *parted)?;
        }
        if agreed > 0 {
            entries.drain(..theirs.get(agreed).map_or(entries.len(), |(_, at)| *at));
        }
        show_anew(conversation);
        self.commit(conversation, TranscriptPart { entries, is_damaged, ..<_>::default() })
    }

    fn commit(
        &mut self,
        conversation: &mut Conversation,
        part: TranscriptPart,
    ) -> Result<MirrorNews> {
        let TranscriptPart { entries, charges, error, unknown, is_damaged, .. } = part;
        let mut news = MirrorNews { error, rounds: charges.len() as u32, ..MirrorNews::default() };
        let (config, mut charges) = (conversation.config.clone(), charges.into_iter());
        if is_damaged {
            config.session.warn_once(format!(
                "{} has a damaged line, so the session lacks what that held",
                self.place.file.display()
            ));
        }
        for kind in unknown {
            config.session.warn_once(format!(
                "clyde does not know the rows of the kind `{}` in {}, so only that file has them",
                text::one_line(&kind, 60),
                self.place.file.display()
            ));
        }
        for mut entry in entries {
            match &mut entry {
                Entry::Message(request) if request.is_request() => {
                    self.take_request(conversation, Arc::make_mut(request))?;
                    news.has_request = true;
                    continue;
                }
                Entry::Message(message) => news.messages.push(message.clone()),
                Entry::Compaction { kept_from, .. } => {
                    *kept_from = self.first_kept(conversation)?
                }
                _ => {}
            }
            let reply = entry.message().filter(|message| message.role == Role::Assistant);
            let text = reply.map(|reply| reply.text()).filter(|text| !text.is_empty());
            text.into_iter().for_each(|text| config.supervisor.narrate(Event::Text(text)));
            let charge = reply.and_then(|_| charges.next()).map(|it| priced(conversation, it));
            let charge = charge.as_ref().map(|(model, usage)| (model.as_str(), *usage));
            conversation.commit_charged(vec![entry], charge)?;
        }
        charge(conversation, charges)?;
        (0..news.rounds).for_each(|_| config.supervisor.count_round(Duration::ZERO));
        self.place.save(conversation).map(|()| news)
    }

    /// The first of the journal's messages that the agent's compaction has kept, and so has left out
    /// of its summary. The transcript has other ids, so they are counted back from the end.
    fn first_kept(&self, conversation: &Conversation) -> Result<Option<EntryId>> {
        let is_counted = |it: &Message| it.is_request() || it.role == Role::Assistant;
        let text = read_from(&self.place.file, 0)?;
        let entries = self.vendor.read(&text, &mut <_>::default(), true).entries;
        let kept = entries[last_compaction(&entries).unwrap_or_default()].iter();
        let count = kept.filter(|entry| entry.message().is_some_and(|it| is_counted(it))).count()
            + usize::from(self.place.awaits_echo);
        let window = conversation.window();
        let ours = window.messages.iter().zip(&window.ids).filter(|(it, _)| is_counted(it));
        Ok(ours.rev().take(count).last().map(|(_, id)| *id))
    }

    /// The journal may have it already, from a hook, which tells of no images.
    fn take_request(
        &mut self,
        conversation: &mut Conversation,
        request: &mut Message,
    ) -> Result<()> {
        request.blocks.splice(..0, self.context.drain(..));
        if std::mem::take(&mut self.place.awaits_echo) {
            let window = conversation.window();
            let last = window.messages.last().zip(window.ids.last().copied());
            let lacks_images = |known: &Message| {
                known.is_request() && known.images().count() < request.images().count()
            };
            let Some((_, id)) = last.filter(|(known, _)| lacks_images(known)) else {
                return Ok(());
            };
            take_back(conversation, id)?;
            show_anew(conversation);
        }
        conversation.commit_request(vec![Entry::Message(request.clone().into())])?;
        conversation.config.session.checkpoints.start_baseline();
        Ok(())
    }

    /// Counts what a sub-agent has spent, whose conversation stays with the agent.
    pub fn charge_subagent(&self, conversation: &mut Conversation, file: &Path) -> Result<()> {
        let text = read_from(file, 0)?.replace(r#""isSidechain":true"#, r#""isSidechain":false"#);
        charge(conversation, self.vendor.read(&text, &mut <_>::default(), true).charges)
    }

    /// What the agent has written since it was started.
    pub fn rows_of_run(&self) -> String {
        let start = if self.opened.0 == self.place.file { self.opened.1 } else { 0 };
        read_from(&self.place.file, start).unwrap_or_default()
    }

    /// Removes a transcript in which nothing was ever said.
    pub fn discard_if_unused(self, conversation: &Conversation) {
        let is_own =
            own_transcripts(&conversation.journal.session().setup).contains(&self.place.file);
        if is_own && !conversation.journal.has_written() && self.place.last.is_none() {
            let _ = fs::remove_file(&self.place.file);
        }
    }
}

/// For the entries of a whole transcript: from the first that its last compaction keeps, up to that.
fn last_compaction(entries: &[Entry]) -> Option<Range<usize>> {
    entries.iter().enumerate().rev().find_map(|(at, entry)| match entry {
        Entry::Compaction { kept_from, .. } => {
            Some(kept_from.map_or(at, |first| at.min(first.0 as usize))..at)
        }
        _ => None,
    })
}

/// A request without what an agent's prompt changes in pasted text.
fn gist(request: &str) -> Cow<'_, str> {
    static CHANGED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"</?pasted_content[^>]*>|\s|\u200b").expect("a valid pattern")
    });
    CHANGED.replace_all(request, "")
}

/// Moves the journal's head to before a request.
fn take_back(conversation: &mut Conversation, request: EntryId) -> Result<()> {
    let journal = &mut conversation.journal;
    let requests = journal.store().requests(journal.session().head)?;
    let request = requests.iter().find(|it| it.id == request);
    journal.move_head(request.context("the journal has lost a message")?.before)?;
    conversation.reload();
    Ok(())
}

fn show_anew(conversation: &Conversation) {
    let history = RecentMessages::of(&conversation.window().messages);
    conversation.config.session.control.replace_history(history);
}

fn priced(conversation: &Conversation, (model, usage): (String, Usage)) -> (String, Usage) {
    let config = &conversation.config;
    let usage = config.providers.priced(&model, usage);
    if usage.unpriced_requests > 0 {
        limits::warn_of_unknown_price(config, &model);
    }
    (model, usage)
}

pub fn charge(
    conversation: &mut Conversation,
    charges: impl IntoIterator<Item = (String, Usage)>,
) -> Result<()> {
    charges.into_iter().try_for_each(|charge| {
        let (model, usage) = priced(conversation, charge);
        conversation.commit_charged(Vec::new(), Some((&model, usage)))
    })
}
