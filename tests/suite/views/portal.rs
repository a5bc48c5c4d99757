//! The portal's figures. `live` looks at the pages in a browser.

use super::{granted, page_text, site_policy, spending_site};
use crate::office::lines;
use crate::server::browser::assert_shows;
use crate::server::running::{Running, SERVER_TABLE};
use crate::server::{day, history};
use crate::support::stub::{Stub, unix_time};
use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, grant, policy};

#[test]
fn after_a_renewal_the_spenders_are_of_one_named_period_and_add_up_to_its_use() {
    // The old grant ends first, and so has paid for the days up to -10, although the new one was live too.
    let site = spending_site(&(granted("a", -300, -10, 9000.0) + &granted("a", -20, 300, 9000.0)));
    let server = Running::start(&site);
    let page = page_text(&server, "ann", "/project?account=a");
    assert_shows(&page, &["Used 1,000", &format!("Who spent what core-hours, {} to {} ann 1k", day(-20), day(300))]);
    assert_eq!(site.bursar("members -A a --json").rows()[0]["used"], 1000.0);
}

#[test]
fn a_grant_that_has_ended_keeps_its_names_and_its_plot_and_a_parent_names_its_children() {
    let grants = granted("a", -300, -21, 9000.0) + &granted("a", -20, -1, 5000.0);
    let site = Workspace::new(&site_policy(&format!("[account.kid]\nparent = 'a'\n{grants}")));
    site.import(&history([("a", "ann", day(-30), 70), ("a", "ann", day(-5), 11), ("kid", "bob", day(-5), 22)]))
        .exits(0);
    let server = Running::start(&site);
    let page = page_text(&server, "ann", "/project?account=a");
    assert_shows(
        &page,
        &[
            &format!("The grant ended on {}", day(-1)),
            "Used 33",
            "Budget left",
            "bob 22 ann 11",
            "kid 22 a 11",
            "below it kid",
        ],
    );
    let earlier = format!("project?account=a&#38;day={}", day(-21));
    server.get("ann", "/project?account=a").is(200, &earlier);
    let page = page_text(&server, "ann", &format!("/{}", earlier.replace("&#38;", "&")));
    assert_shows(&page, &["Used 70", "Not used 8,930", "Budget left", "ann 70"]);
    let csv = server
        .get("ann", &format!("/download?what=report&account=a&from={}&to={}", day(-30), day(-30)))
        .is(200, "")
        .text;
    assert_eq!(
        csv,
        format!(
            "month,account,user,runs,charged,refunded,adjusted,used,unit\n{},a,ann,1,70,0,0,70,core-hours\n",
            day(-30).strftime("%Y-%m")
        )
    );
    server.get("eve", "/download?what=statement&account=a").is(403, "not a member");
}

#[test]
fn the_admins_lists_have_what_is_rounded_up_and_what_no_grant_covers() {
    let site = Workspace::new(&site_policy(&(granted("a", -300, 300, 1000.0) + &granted("calm", -300, 300, 1000.0))));
    site.import(&history([
        ("a", "ann", day(-100), 897),
        ("calm", "ann", day(-100), 894),
        ("stray", "bob", day(-1), 5),
    ]))
    .exits(0);
    let page = page_text(&Running::start(&site), "boss", "/admin");
    assert_shows(&page, &["a 1,000 90%", "Use that no grant covers Project Used Held stray 5"]);
    assert!(!page.contains("calm"), "{page}");
}

#[test]
fn many_projects_are_searched_filtered_ordered_and_paged() {
    let grants: String = (100..400)
        .map(|number| granted(&format!("p{number}"), -300, if number == 123 { -1 } else { 300 }, 1000.0))
        .collect();
    let site = Workspace::new(&site_policy(&grants));
    site.import(&history([("p377", "ann", day(-100), 500), ("p200", "ann", day(-100), 700)])).exits(0);
    let server = Running::start(&site);
    let names = |query: &str| -> Vec<String> {
        let page = page_text(&server, "boss", &format!("/?{query}"));
        page.split(' ')
            .filter(|word| word.len() == 4 && word.starts_with('p') && word[1..].parse::<u32>().is_ok())
            .map(String::from)
            .collect()
    };
    assert_eq!(names("search=P37").len(), 10);
    assert_eq!(names("show=none"), ["p123"]);
    assert_eq!(names("order=used")[..2], ["p200", "p377"]);
    // The first row is that of `a`.
    assert_eq!((names("").len(), &names("skip=50")[0]), (49, &"p149".to_owned()));
    server.get("boss", "/?order=used").is(200, "order=used&#38;skip=50");
}

#[test]
fn a_page_that_does_not_exist_links_to_the_first_from_any_depth() {
    let site = Workspace::new(&site_policy(""));
    let server = Running::start(&site);
    server.get("ann", "/nodes/").is(404, "href=\"./../\"");
    server.get("ann", "/nowhere").is(404, "href=\"./\"");
}

#[test]
fn in_the_stub_a_member_of_a_parent_gets_only_the_sums_of_a_childs_jobs_and_reservations() {
    let grants = grant("uni", "cpu", 10_000.0) + &grant("uni", "gpu", 10_000.0);
    let tables = format!("{SERVER_TABLE}{TARIFFS}[account.a]\nparent = 'uni'\nmanagers = ['ann']\n{grants}");
    let mut stub = Stub::start(&policy("reservations.charge = true", &tables));
    // A node of 112 CPUs for 4 hours holds 448.
    let start = unix_time(Stub::FIRST_MOMENT) + 3600;
    stub.ask(&format!("reserve launch a 0100 {start} {} ", start + 4 * 3600));
    stub.submit("-n3 -t 60");
    stub.tick(1);
    stub.kill();
    // The stub has no associations of its own.
    let association = r#"{"user": "uma", "account": "uni"}"#;
    let ledger = rusqlite::Connection::open(stub.path("ledger/ledger.db")).unwrap();
    ledger.execute("INSERT INTO associations (user, details) VALUES ('uma', ?1)", [association]).unwrap();
    let server = Running::start(&stub);
    let listed = |user| {
        let page = server.get(user, "/api/v1/jobs").json();
        lines(page["data"].as_array().unwrap(), &["job", "name", "account", "held"]).remove(0)
    };
    assert_eq!(listed("ann"), "reservation:launch launch a 448.0");
    assert_eq!(listed("uma"), "reservation:(others) (others) uni 448.0");
    server.get("uma", "/api/v1/jobs?pool=cpu").is(200, "1 job of other members, holding 3 core-hours");
    assert!(!server.get("uma", "/api/v1/jobs?pool=gpu").is(200, "").text.contains("other members"));
}
