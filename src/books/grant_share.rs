//! Which of several grants pays.

use jiff::civil::Date;

use crate::billing::Amount;

/// One grant's part of a budget.
#[derive(Clone, Debug)]
pub struct GrantShare {
    pub start: Date,
    pub end: Date,
    pub budget: Amount,
    pub overdraft: Amount,
    pub used: Amount,
    pub held: Amount,
    pub quota: Amount,
    pub quota_used: Amount,
}

impl GrantShare {
    pub fn covers(&self, day: Date) -> bool {
        (self.start..=self.end).contains(&day)
    }

    pub fn available(&self) -> Amount {
        self.budget + self.overdraft - self.used - self.held
    }
}

/// Shares out `amount` for `day`, and returns what no grant could take.
/// The live grant that ends first pays until it is empty, and the last takes any excess. A credit
/// goes back in the opposite order.
pub fn pay(
    shares: &mut [GrantShare],
    day: Date,
    mut amount: Amount,
    enter: impl Fn(&mut GrantShare, Amount),
) -> Amount {
    let (Some(first), Some(last)) =
        (shares.iter().position(|share| share.covers(day)), shares.iter().rposition(|share| share.covers(day)))
    else {
        return shares.iter_mut().rfind(|share| share.end < day).map_or(amount, |latest| {
            enter(latest, amount);
            Amount::ZERO
        });
    };
    let is_credit = amount < Amount::ZERO;
    for step in 0..=last - first {
        let share = &mut shares[if is_credit { last - step } else { first + step }];
        let part = match is_credit {
            _ if step == last - first => amount,
            _ if !share.covers(day) => continue,
            true => amount.max(-share.used.max(Amount::ZERO)),
            false => amount.min((share.budget - share.used).max(Amount::ZERO)),
        };
        enter(share, part);
        amount -= part;
    }
    Amount::ZERO
}
