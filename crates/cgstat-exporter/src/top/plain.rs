//! The overview as text, for a file or a pipe.

use super::headings::{Heading, fitting};
use crate::overview::{Order, Overview, words};

const WIDTH: u16 = 80;

/// The name comes last and is whole, so only a long one passes the usual width.
pub fn text(overview: &Overview) -> String {
    let order = Order::default();
    let (headings, _) = fitting(WIDTH, order.column);
    let line = |cell: &dyn Fn(&Heading) -> String, name: String| {
        let cells: Vec<_> = headings.iter().map(cell).chain([name]).collect();
        cells.join(" ")
    };
    let mut lines = vec![line(&|it| it.pad(it.title), "NAME".into())];
    for row in overview.listed(order) {
        lines.push(line(&|it| it.cell(row), row.name()));
    }

    let findings = &overview.findings;
    lines.extend([String::new(), findings.headline()]);
    for finding in &findings.list {
        let (cause, name) = (finding.cause.name(), &finding.name);
        lines.push(format!("  {cause:12}  {name}: {}", finding.evidence));
    }
    lines.extend(findings.caveats());
    for (topic, why) in &overview.missing {
        lines.push(format!("Missing {topic}: {why}"));
    }

    let disk = &overview.disk;
    if !disk.users.is_empty() {
        lines.extend([String::new(), "Most disk space".into()]);
        for user in &disk.users {
            let size = words::size(user.bytes);
            lines.push(format!("  {size:>8}  {}: {}", user.who, user.what));
        }
        lines.extend(disk.caveat());
    }
    lines.join("\n") + "\n"
}
