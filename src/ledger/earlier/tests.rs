//! Books from sums must have the figures of books that were given every day.

use std::sync::Arc;

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::billing::{Amount, Payer};
use crate::books::{Books, Extent, GrantShare, Grants, Spender};
use crate::calendar::Moment;
use crate::job::Name;
use crate::ledger::{DayTotal, Ledger, Peer, PeerNews, Sums};
use crate::policy::Policy;

const FIRST_DAY: Date = date(2019, 1, 1);
const DAYS: i32 = 6 * 365;
const ACCOUNTS: [&str; 5] = ["top", "a", "b", "old", "unlisted"];
const USERS: [&str; 3] = ["ann", "bob", ""];
const POOLS: [&str; 2] = ["default", "gpu"];

fn pick<T: Copy>(dice: &mut Rng, all: &[T]) -> T {
    all[dice.usize(..all.len())]
}

fn any_day(dice: &mut Rng) -> Date {
    let day = FIRST_DAY + dice.i32(0..DAYS).days();
    pick(dice, &[day, day, day.first_of_month(), day.first_of_year()])
}

fn any_policy(dice: &mut Rng) -> String {
    let mut text = format!(
        "pacing.period = '{}'\npartition.p.rate = 1\npartition.g = {{ rate = 1, pool = 'gpu' }}\n",
        pick(dice, &["month", "quarter", "three-months", "grant"])
    );
    if dice.u8(..4) == 0 {
        text += &format!("ledger.since = {}\n", any_day(dice));
    }
    let mut caps = || pick(dice, &["", "", "", ", caps = { ann = 50 }", ", caps = { '*' = '40%' }"]);
    text += &format!("account.top = {{ mode = 'enforce'{} }}\n", caps());
    text += &format!("account.a = {{ parent = 'top', aliases = ['old']{} }}\naccount.b.parent = 'top'\n", caps());
    let owners = ["top", "a"].into_iter().chain((0..dice.u8(..8)).map(|_| "")).collect::<Vec<_>>();
    for (number, owner) in owners.into_iter().enumerate() {
        let account = if owner.is_empty() { pick(dice, &["top", "a", "a", "b", "*"]) } else { owner };
        let start = any_day(dice);
        let end = start + pick(dice, &[20, 364, 364, 700, 2500]).days();
        let every = ["", "", "every = 'year'", "every = 'month'", "every = 'quarter'\ncarry_over = '150%'"];
        text += &format!(
            "[[grant]]\nid = 'g{number}'\naccount = '{account}'\npool = '{}'\nstart = {start}\nend = {end}\nbudget = {}\n{}\n",
            if owner.is_empty() { pick(dice, &POOLS) } else { POOLS[0] },
            dice.u32(1..400),
            pick(dice, &every),
        );
    }
    text
}

fn any_total(dice: &mut Rng) -> DayTotal {
    let payer = Payer {
        account: pick(dice, &ACCOUNTS).into(),
        pool: pick(dice, &POOLS).into(),
        user: pick(dice, &USERS).into(),
    };
    let mut amount = |least: i32, most: i32| Amount::from(f64::from(dice.i32(least..=most)));
    let sums = Sums { charged: amount(0, 30), refunded: amount(0, 5), adjusted: amount(-25, 10), runs: 1 };
    DayTotal { payer, day: any_day(dice), origin: Name::default(), sums, as_of: None }
}

/// Some totals are added to, and another cluster's are replaced. Returns what the ledger should then add up to.
fn fill(ledger: &Ledger, policy: &Policy, dice: &mut Rng) -> Vec<DayTotal> {
    let mut own: Vec<DayTotal> = (0..300).map(|_| any_total(dice)).collect();
    own.extend_from_within(..50);
    let mut foreign: Vec<DayTotal> = own[..40].to_vec();
    foreign.sort_by_key(|total| (total.day, total.payer.clone()));
    foreign.dedup_by_key(|total| (total.day, total.payer.clone()));
    for (round, some) in own.chunks(175).enumerate() {
        let writer = ledger.write(&policy.calendar).unwrap();
        for total in some {
            writer.add_to_totals(&total.payer, total.day, total.sums);
        }
        for total in &mut foreign {
            total.sums = any_total(dice).sums;
        }
        let peer = Peer { name: "other".into(), edition: "1".into(), revision: round as i64, heard: 0 };
        let news = PeerNews { is_whole: false, totals: foreign.clone(), decisions: Vec::new() };
        writer.copy_peer(&peer, &news).unwrap();
        writer.commit().unwrap();
    }
    own.into_iter().chain(foreign).collect()
}

/// Every figure of each limit on each spender, on `day`.
fn figures(books: &Books, day: Date, grants: Grants) -> Vec<String> {
    let mut figures = Vec::new();
    for (account, pool, user) in ACCOUNTS.iter().flat_map(|a| POOLS.iter().flat_map(move |p| USERS.map(|u| (a, p, u))))
    {
        for budget in books.chain(Spender { user, ..Spender::account(&books.policy().accounts, account, pool) }) {
            let (standing, (mut shares, ungranted)) =
                (books.standing(budget, day), budget.shares(day, books.policy().pacing));
            shares.retain(|share| grants == Grants::All || share.period.end >= day);
            let of_share = |share: &GrantShare| (share.period, share.budget, share.used, share.quota, share.quota_used);
            let shares: Vec<_> = shares.iter().map(of_share).collect();
            figures.push(match budget.cap {
                Some(_) => format!("{account} {pool} {user}: a cap of {} with {} used", standing.budget, standing.used),
                None => format!(
                    "{account} {pool}: {standing:?} {shares:?} {:?}",
                    (grants == Grants::All).then_some(ungranted)
                ),
            });
        }
    }
    figures
}

#[test]
fn sums_give_the_same_figures_as_every_day_for_any_grants() {
    let seeds = std::env::var("BURSAR_SEEDS").map_or(20, |seeds| 20 * seeds.parse::<u64>().unwrap());
    for seed in 0..seeds {
        let (dice, ledger) = (&mut Rng::with_seed(seed), Ledger::scratch().unwrap());
        let totals = fill(&ledger, &Policy::of(""), dice);
        for _ in 0..5 {
            let text = any_policy(dice);
            let (policy, first_day) = (Arc::new(Policy::of(&text)), any_day(dice));
            let at = dice.bool().then(|| first_day + dice.i32(0..400).days());
            let mut by_day = Books::new(policy.clone());
            for total in totals.iter().filter(|total| at.is_none_or(|at| total.day <= at)) {
                total.enter(&mut by_day);
            }
            let moment = at.map(|day| Moment { time: policy.calendar.end_of(day) - 1, day });
            for grants in [Grants::Live, Grants::All] {
                let summed = ledger.view(&policy, moment, None, Extent::from(first_day, grants)).unwrap().books();
                for day in [first_day, at.unwrap_or(first_day + 45.days())] {
                    for (ours, due) in figures(&summed, day, grants).into_iter().zip(figures(&by_day, day, grants)) {
                        assert_eq!(ours, due, "seed {seed}, {grants:?} from {first_day} on {day}, under\n{text}");
                    }
                }
            }
        }
    }
}

#[test]
fn a_month_of_absurd_totals_is_still_read() {
    let (ledger, policy) = (Ledger::scratch().unwrap(), Arc::new(Policy::of("")));
    let payer = Payer { account: "a".into(), pool: "default".into(), user: "ann".into() };
    let writer = ledger.write(&policy.calendar).unwrap();
    for day in [date(2020, 3, 1), date(2020, 3, 2)] {
        writer.add_to_totals(&payer, day, Sums { charged: Amount(1 << 62), ..Sums::default() });
    }
    writer.commit().unwrap();
    let view = ledger.view(&policy, None, None, Extent::from(date(2021, 1, 1), Grants::All)).unwrap();
    assert_eq!(view.totals.iter().map(|total| total.sums.net()).collect::<Vec<_>>(), [Amount(1 << 63)]);
}
