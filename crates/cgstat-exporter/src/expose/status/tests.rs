use std::time::Duration;

use super::table::{MAX_BYTES, MAX_ROWS};
use super::*;
use crate::metrics::Family;
use crate::model::RunState;
use crate::overview::scene::Scene;

fn render(scene: &Scene) -> String {
    let setting = Setting {
        metrics_path: "/metrics",
        health_path: "/healthz",
        refresh: Duration::from_secs(5),
    };
    page(&scene.snapshot(0.0), &scene.overview(), setting)
}

fn lines<'a>(page: &'a str, start: &str) -> Vec<&'a str> {
    page.lines().filter(|it| it.starts_with(start)).collect()
}

#[test]
fn findings_come_first_and_then_rows_with_a_bar() {
    let mut scene = Scene::default();
    scene.running("web").cpu(0.5).memory(34.0, 89.0);
    scene.container("old", RunState::Paused).cpu(1.0);
    let page = render(&scene);
    assert!(page.contains("<title>2 things need attention"));
    assert!(page.find("<li").unwrap() < page.find("<tr").unwrap());
    assert_eq!(
        lines(&page, "<li")[0],
        "<li class=\"warning\"><b>near limit</b> <bdi>web</bdi> \
         <span>peaked at 89% of its 100 MiB; 34% now</span></li>"
    );
    let rows = lines(&page, "<tr");
    let bar = r#"<i style="width:34%"></i><u style="left:89%"></u></span>34% <small>of 100 MiB"#;
    assert!(rows[0].contains(">web<td data-n=0.5>0.50<"), "{rows:?}");
    assert!(rows[0].contains(bar), "{rows:?}");
    // It has no limit, and no number by which it could be sorted among the busiest.
    assert!(rows[1].ends_with(&format!(
        ">old<td>1.00<td><td><td>paused{}</tr>",
        "<td>".repeat(6)
    )));
}

#[test]
fn names_stay_text_wherever_they_are_shown() {
    let (mut scene, name) = (Scene::default(), "<x a='\"&\u{202e}\n>");
    scene.cgroup(format!("/{name}")).cpu(0.0);
    (scene.running(name).cpu(0.9).memory(95.0, 95.0)).set(Family::FsUsage, 1.0);
    (scene.running("weak").cpu(0.1)).rate(Family::PressureCpuFull, 0.9);
    scene.missing = vec![("names", name.into())];
    let page = render(&scene);
    // Two rows, a tooltip, a finding, another's evidence, the disk, and what is missing.
    let escaped = r"&#60;x a=&#39;&#34;&#38;\u{202e}\n&#62;";
    assert_eq!(page.matches(escaped).count(), 7);
    assert!(!page.contains("<x") && !page.contains('\u{202e}'));
}

#[test]
fn a_long_table_keeps_the_busiest_and_the_troubled() {
    let mut scene = Scene::default();
    for index in 0..MAX_ROWS + 50 {
        scene.running(format!("c{index}")).cpu(index as f64);
    }
    scene.container("frozen", RunState::Paused);
    let page = render(&scene);
    let rows = lines(&page, "<tr");
    assert_eq!(rows.len(), MAX_ROWS);
    assert!(rows[0].contains(">c1049<") && rows[MAX_ROWS - 1].contains(">frozen<"));
    assert!(page.contains(">Not listed: 51 less busy workloads."));
}

#[test]
fn the_page_is_bounded_however_long_the_names() {
    let mut scene = Scene::default();
    for index in 0..2 * MAX_ROWS {
        let path = format!("/{index}{}", "\"".repeat(4000));
        scene.service(&path).memory(99.0, 99.0);
    }
    let page = render(&scene);
    assert!(
        (MAX_BYTES..768 << 10).contains(&page.len()),
        "{} bytes",
        page.len()
    );
    let omitted = 2 * MAX_ROWS - lines(&page, "<tr").len();
    assert!(page.contains(&format!(">Not listed: {omitted} less busy workloads.")));
}

#[test]
fn says_what_is_missing() {
    let mut scene = Scene::default();
    assert!(!render(&scene).contains("class=\"problem\""));
    scene.missing = vec![
        ("names", "mount <root>".into()),
        ("health", "no answer".into()),
    ];
    assert_eq!(
        lines(&render(&scene), "<p class=\"problem\""),
        [
            r#"<p class="problem"><b>Missing names:</b> mount &#60;root&#62;</p>"#,
            r#"<p class="problem"><b>Missing health:</b> no answer</p>"#,
        ]
    );
}
