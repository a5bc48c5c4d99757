//! Puts submissions, starts and ends through the admission and the books, in the order in which they happened.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use jiff::civil::Date;
use smallvec::SmallVec;

use super::Trial;
use super::fate::{Fate, Kind, Setback};
use super::queued::Queued;
use super::result::Replay;
use super::tally::Tally;
use super::trace::Job;
use crate::admission::{Admission, Decision, JobMove, Occasion, PastJob, Refusal, Review, Verdict};
use crate::billing::{Amount, Payer, Source};
use crate::books::{Books, Direction, FundsHold, OpenRun};
use crate::calendar::Moment;
use crate::job::{Extra, Outcome, Roster, Text, UnixTime};
use crate::policy::{Mode, Policy};

struct Running<'a> {
    queued: Box<Queued<'a>>,
    open: OpenRun,
    payer: Payer,
    outcome: Outcome,
    /// The books have the run's use up to this time.
    entered_until: UnixTime,
    held: Amount,
    accrued: SmallVec<[(Date, Amount); 2]>,
}

impl Running<'_> {
    /// Moves what the run has cost up to `time` from its hold to its use, and enters that on `day`.
    fn accrue(&mut self, books: &mut Books, day: Date, time: UnixTime) {
        let time = time.min(self.open.read_at + self.outcome.seconds as i64);
        let more = self.open.accrued(time) - self.open.accrued(std::mem::replace(&mut self.entered_until, time));
        books.charge(&self.payer, day, more);
        match self.accrued.last_mut() {
            Some((last, amount)) if *last == day => *amount += more,
            _ => self.accrued.push((day, more)),
        }
        let held = self.open.held(time);
        books.hold(&self.payer, FundsHold { amount: held - std::mem::replace(&mut self.held, held), jobs: 0 }, None);
    }
}

/// Within one second the ends come first, because they free funds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End,
    Start,
}

struct Timeline<'a> {
    policy: &'a Policy,
    trial: &'a Trial<'a>,
    /// The roster is empty, because a trace names every job's account and QOS.
    roster: Roster,
    books: Books,
    now: Moment,
    /// When running jobs are next brought up to date.
    next_pass: UnixTime,
    /// Each event has its time, and the job's place in the trace.
    events: BinaryHeap<Reverse<(UnixTime, Event, usize)>>,
    queued: HashMap<usize, Box<Queued<'a>>>,
    running: HashMap<usize, Box<Running<'a>>>,
    tally: Tally<'a>,
    on_fate: &'a mut dyn FnMut(usize, Fate),
}

/// Each job comes with its place in the trace, which `on_fate` is given with what became of the job.
pub fn play<'a>(
    trial: &'a Trial<'a>,
    jobs: impl Iterator<Item = (usize, &'a Job)>,
    on_fate: &'a mut dyn FnMut(usize, Fate),
) -> Replay {
    let (policy, tally, mut jobs) = (&trial.policy, Tally::new(trial), jobs.peekable());
    let Some(first) = jobs.peek().map(|(_, job)| policy.calendar.moment(job.submitted)) else {
        return tally.close(None);
    };
    let mut timeline = Timeline {
        policy,
        trial,
        roster: Roster::default(),
        books: Books::new(policy.clone()),
        now: first,
        next_pass: first.time,
        events: BinaryHeap::new(),
        queued: HashMap::default(),
        running: HashMap::default(),
        tally,
        on_fate,
    };
    for (id, job) in jobs {
        timeline.play_until(job.submitted);
        timeline.advance(job.submitted);
        timeline.submit(id, job);
    }
    timeline.play_until(UnixTime::MAX);
    timeline.tally.end_day(&timeline.books, timeline.now.day);
    timeline.tally.close(Some((first.day, timeline.now.day)))
}

impl<'a> Timeline<'a> {
    fn admission<'s>(&'s self, past_job: &'s PastJob<'s>) -> Admission<'s> {
        let (books, directory, now) = (&self.books, &self.roster, self.now);
        Admission { books, cluster: None, directory, now, funds_known: true, past_job: Some(past_job) }
    }

    fn play_until(&mut self, until: UnixTime) {
        while self.events.peek().is_some_and(|Reverse((time, ..))| *time <= until)
            && let Some(Reverse((time, event, id))) = self.events.pop()
        {
            self.advance(time);
            match event {
                Event::Start => self.start(id),
                Event::End => self.end(id),
            };
        }
    }

    /// What a running job has accrued and what it holds add up to the same all along, so a verdict needs no more
    /// than a pass at each midnight, unless a rule reads the books.
    fn advance(&mut self, time: UnixTime) {
        let calendar = &self.policy.calendar;
        while self.next_pass <= time {
            let pass = calendar.moment(self.next_pass);
            for run in self.running.values_mut() {
                run.accrue(&mut self.books, self.now.day, pass.time);
            }
            if pass.day != self.now.day {
                self.tally.end_day(&self.books, self.now.day);
            }
            self.now = pass;
            let step = if self.policy.needs.books { 3600 } else { UnixTime::MAX };
            self.next_pass = calendar.end_of(pass.day).clamp(pass.time + 1, pass.time.saturating_add(step));
        }
        self.now.time = time;
    }

    fn submit(&mut self, id: usize, job: &'a Job) {
        let mut request = job.request();
        if request[Text::Partition].is_none() && self.policy.tariffs.partition("*").is_some() {
            request[Text::Partition] = Some("*".into());
        }
        let past_job = job.past(self.trial.cluster);
        let (Decision { verdict, message, .. }, review) =
            self.admission(&past_job).decide(&mut request, Occasion::default());
        let mut queued = Box::new(Queued::new(job, request, review));
        self.tally.submit(&queued.review);
        if let Verdict::Refuse(refusal) = &verdict {
            self.tally.refuse(&queued.review, refusal, message.unwrap_or_default(), self.now.day);
            let fate = queued.fate(Some(Setback::of(Kind::Refused, refusal)));
            // A job that a rule refuses has not been priced yet.
            if queued.review.offers.is_empty() {
                queued.review = self.admission(&past_job).appraise(&queued.request);
            }
            return self.conclude(id, queued.with_forgone(self.trial, fate));
        }
        queued.site_factor = self.admission(&past_job).site_factor(&queued.review);
        if matches!(verdict, Verdict::Accept) {
            queued.funded_on = Some(self.now.day);
            self.hold(&queued.review, Direction::In);
        }
        self.queued.insert(id, queued);
        self.events.push(Reverse((job.start, Event::Start, id)));
    }

    fn conclude(&mut self, id: usize, fate: Fate) {
        self.tally.conclude(&fate);
        (self.on_fate)(id, fate);
    }

    fn hold(&mut self, review: &Review, direction: Direction) {
        let who = &review.identity;
        for offer in review.paid_offers() {
            let payer = Payer { account: who.account.clone(), pool: offer.terms.pool.clone(), user: who.user.clone() };
            self.books.hold(&payer, direction.signed(FundsHold::one(offer.cost)), None);
        }
    }

    /// Returns why the controller would have it parked now. A job that was funded comes before what later jobs hold.
    fn obstacle(&self, queued: &Queued<'_>) -> Option<Box<Refusal>> {
        if queued.funded_on == Some(self.now.day) {
            return None;
        }
        self.admission(&queued.job.past(self.trial.cluster))
            .obstacle(&queued.review)
            .filter(|refusal| queued.funded_on.is_none() || !refusal.is_for_holds())
    }

    /// Puts a job where the controller would have it by now.
    fn move_or_move_back(&self, queued: &mut Queued<'a>) {
        if self.policy.exhausted.is_none() {
            return;
        }
        let past_job = queued.job.past(self.trial.cluster);
        let admission = self.admission(&past_job);
        if queued.review.is_moved {
            let Some(moved) = queued.request.extras.get(Extra::AdminComment).and_then(JobMove::read) else { return };
            let request = moved.undone(&queued.request);
            let review = admission.appraise(&request);
            if !admission.is_exhausted(&review, Occasion::default()) {
                queued.move_to(request, review);
            }
        } else if queued.review.identity.mode != Mode::Shadow
            && admission.is_exhausted(&queued.review, Occasion::default())
            && let Ok(Some(moved)) = admission.find_move(&queued.request, Occasion::default(), &queued.review)
        {
            queued.move_to(moved.job, Review { is_moved: true, ..moved.review });
        }
    }

    fn start(&mut self, id: usize) -> Option<()> {
        let mut queued = self.queued.remove(&id)?;
        if queued.funded_on.is_some() {
            self.hold(&queued.review, Direction::Out);
        }
        self.move_or_move_back(&mut queued);
        if let Some(refusal) = self.obstacle(&queued) {
            let fate = queued.fate(Some(Setback::of(Kind::Parked, &refusal)));
            self.conclude(id, queued.with_forgone(self.trial, fate));
            return None;
        }
        // In shadow, a job may run where it has no price.
        let Some((priced, time_limit)) = queued.price(self.trial).zip(queued.request.time_limit()) else {
            self.conclude(id, queued.fate_of_run());
            return None;
        };
        let outcome = queued.outcome();
        let payer = priced.payer();
        let open =
            OpenRun { priced, earlier_seconds: 0, seconds: 0, read_at: self.now.time, suspended: false, time_limit };
        let held = open.held(self.now.time);
        self.books.hold(&payer, FundsHold::one(held), None);
        self.events.push(Reverse((outcome.end, Event::End, id)));
        let (entered_until, accrued) = (self.now.time, SmallVec::new());
        self.running.insert(id, Box::new(Running { queued, open, payer, outcome, entered_until, held, accrued }));
        Some(())
    }

    fn end(&mut self, id: usize) -> Option<()> {
        let Running { queued, open, payer, outcome, held, accrued, .. } = *self.running.remove(&id)?;
        self.books.hold(&payer, -FundsHold::one(held), None);
        for (day, amount) in accrued {
            self.books.charge(&payer, day, -amount);
        }
        let charge = open.priced.close(self.policy, &queued.request, outcome, Source::Import);
        let mut fate = Fate { pool: Some(payer.pool.clone()), ..queued.fate_of_run() };
        for (day, share) in charge.day_shares(&self.policy.calendar) {
            self.books.charge(&payer, day, share);
            fate.charged += self.tally.charge(&payer.pool, day, share);
        }
        fate.discounted = self.tally.discount(charge);
        if fate.kind() == Some(Kind::Cut) {
            fate = queued.with_forgone(self.trial, fate);
        }
        self.conclude(id, fate);
        Some(())
    }
}
