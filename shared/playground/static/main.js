// Starts the page, and shows the task and the view that its address names: #sentiment, or #sentiment/review.

import { get } from "./api.js";
import { setUpBench, showBench } from "./bench.js";
import { byId, fill, h } from "./dom.js";
import inStore from "./in-store.js";
import inTab from "./in-tab.js";
import { showReview } from "./review.js";
import { loadRounds } from "./rounds.js";
import { onPersonChange, showPerson } from "./session.js";
import { failure, waiting } from "./states.js";
import { showSummary } from "./summary.js";

const VIEWS = {
  write: { title: "Write", show: showBench },
  review: { title: "Review", show: showReview },
  summary: { title: "Summary", show: showSummary },
};

let tasks, views;

async function start() {
  byId("door").hidden = true;
  fill(byId("notice"), waiting("Finding the rounds that are served…"));
  let session;
  try {
    session = await get("session");
    tasks = await loadRounds();
  } catch (error) {
    return fill(byId("notice"), error.status !== 401 && failure(error, start));
  }
  views = session.store ? Object.keys(VIEWS) : ["write"];
  showPerson(session.person);
  setUpBench(session.store ? inStore : inTab, session.person);
  fill(byId("keeping"), session.advice);
  fill(byId("tasks"), tasks.map((task) => tab("task", task, task)));
  fill(byId("views"), views.map((view) => tab("view", view, VIEWS[view].title)));
  fill(byId("notice"));
  [byId("rooms").hidden, byId("tasks").hidden, byId("views").hidden] = [false, false, !session.store];
  followAddress();
  onhashchange = followAddress;
}

const tab = (name, value, title) => h("label", {}, h("input", { type: "radio", name, value, onchange: show }), title);

function followAddress() {
  const [task, view] = location.hash.slice(1).split("/");
  const check = (group, known, ...wanted) => {
    const value = wanted.find((each) => known.includes(each));
    byId(group).querySelectorAll("input")[known.indexOf(value)].checked = true;
  };
  check("tasks", tasks, task, "sentiment", tasks[0]);
  check("views", views, view, "write");
  show();
}

function show() {
  const [task, view] = ["tasks", "views"].map((group) => byId(group).querySelector(":checked").value);
  history.replaceState(null, "", view === "write" ? `#${task}` : `#${task}/${view}`);
  for (const each of Object.keys(VIEWS)) byId(each).hidden = each !== view;
  VIEWS[view].show(task);
}

onPersonChange(start);
start();
