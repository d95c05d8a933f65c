"use strict";
const byId = (id) => document.getElementById(id);
const headings = [...document.querySelectorAll("#workloads th")];
const period = () => Math.min(document.documentElement.dataset.refresh, 86400) * 1000;
const collator = new Intl.Collator(undefined, { numeric: true });
let isSorted = false;

// Until someone chooses a column, rows stay as they came. Those without a value go last either way.
function sort() {
  if (!isSorted) return;
  const heading = headings.find((it) => it.hasAttribute("aria-sort"));
  const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const isText = "text" in heading.dataset;
  const key = (cell) => (isText ? cell.textContent : cell.dataset.n);
  const compare = isText ? collator.compare : (a, b) => a - b;
  const rows = [...byId("rows").rows].map((row) => [key(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
  byId("rows").replaceChildren(...rows.map(([, row]) => row));
}

for (const heading of headings) {
  heading.addEventListener("click", () => {
    const was = heading.getAttribute("aria-sort");
    const ascends = was ? was === "descending" : "text" in heading.dataset;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    isSorted = true;
    sort();
  });
}

async function load() {
  // The address may hold a password, which fetch refuses. The browser sends it all the same.
  const address = location.origin + location.pathname + location.search;
  const answer = await fetch(address, { signal: AbortSignal.timeout(25000) }).catch(() => {
    throw new Error("the exporter does not answer");
  });
  if (!answer.ok) throw new Error(`the exporter answers with status ${answer.status}`);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  const parts = [...document.querySelectorAll("[data-live]")];
  if (!parts.every((it) => fresh.getElementById(it.id))) throw new Error("the answer is another page");
  for (const part of parts) part.replaceChildren(...fresh.getElementById(part.id).childNodes);
  document.documentElement.dataset.refresh = fresh.documentElement.dataset.refresh;
  document.title = fresh.title;
  sort();
}

function say(reason) {
  const time = document.querySelector("time").textContent;
  byId("stale").textContent = `Not updated since ${time}: ${reason}.`;
  byId("stale").hidden = !reason;
}

async function refreshForever() {
  const sleep = (time) => new Promise((wake) => setTimeout(wake, time));
  for (let failures = 0; ; ) {
    // Failures slow it down, which leaves a rate limit's requests to Prometheus.
    await sleep(period() * 2 ** Math.min(failures, 3));
    while (document.hidden || String(getSelection())) {
      say(document.hidden ? "the page was hidden" : "text is selected");
      await sleep(250);
    }
    try {
      await load();
      failures = 0;
      say("");
    } catch (error) {
      failures += 1;
      document.title = "Not updated";
      say(error.message);
    }
  }
}
refreshForever();
