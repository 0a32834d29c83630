// Every address gives a whole page. This script swaps pages in place, and keeps the open one live.
const plotlyAddress = document.currentScript.dataset.plotly;
const byId = (id) => document.getElementById(id);
const CLOCKS = ["as_of", "as_of_tick", "read_by"];
const SOON = 50, LIVE = 1000, RETRY = 2000, QUIET = 15000; // milliseconds between readings

let request, timer, changes, plotly, dragged, pause, isSliding;
let isDue = false, isLost = false, readAt = Date.now();

// Makes `old` like `fresh` in place, so that focus, selection, scrolling and choices survive.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old === dragged || old.matches(".chart")) return;
  const picked = old.matches("figure") && old.querySelector('[aria-pressed="true"]')?.textContent;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.matches("input")) old.value = fresh.value;

  const isLike = (a, b) =>
    a.nodeName === b.nodeName && a.id === b.id && isChart(a) === isChart(b);
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (child.id && match && match.id !== child.id) match = match.nextSibling;
    if (match && isLike(match, child)) {
      while (next !== match) next = drop(next);
      next = match.nextSibling;
      patch(match, child);
    } else old.insertBefore(child, next);
  }
  while (next) next = drop(next);
  const index = [...(picked ? old.querySelectorAll(".views button") : [])]
    .findIndex((button) => button.textContent === picked);
  if (index > 0) pick(old, index);
}

const isChart = (node) => Boolean(node.matches?.(".chart"));

function drop(node) {
  const next = node.nextSibling;
  const charts = isChart(node) ? [node] : (node.querySelectorAll?.(".chart") ?? []);
  charts.forEach((chart) => window.Plotly?.purge(chart));
  node.remove();
  return next;
}

// plotly.js is large, so it is fetched only when a view has a chart.
async function drawCharts() {
  if (!document.querySelector(".chart")) return;
  plotly ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: plotlyAddress });
    script.onload = resolve;
    script.onerror = () => resolve((plotly = undefined));
    document.head.append(script);
  });
  await plotly;
  draw(document);
}

// Reads the present address. With `isNew` it is another view, which starts afresh.
async function read({ isAsked = false, isNew = false, scroll = 0 } = {}) {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  isDue = false;
  if (isAsked) document.body.classList.add("loading");
  try {
    const answer = await fetch(here(), { signal: AbortSignal.any([own.signal, AbortSignal.timeout(30000)]) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const view = page.getElementById("view");
    if (!view) throw new Error(answer.status === 401 ? "token" : "page");
    // While the slider moves, the last moment is better than an empty page.
    const isBlank = view.dataset.state === "partial" && !view.querySelector("section, .findings li");
    if (isNew) [...byId("view").children].slice(1).forEach(drop);
    if (isNew || !isBlank || !document.body.matches(".loading")) {
      patch(byId("view"), view);
      patch(byId("menu"), page.getElementById("menu"));
      document.title = page.title;
      document.body.classList.remove("loading");
      drawCharts();
    }
    if (isNew) scrollTo(0, scroll);
    readAt = Date.now();
    showLoss("");
    request = undefined;
    plan(answer.status >= 429 ? "behind" : view.dataset.state);
  } catch (error) {
    if (own.signal.aborted) return;
    request = undefined;
    showLoss(error.message === "token"
      ? "The server no longer takes this token. Reload the page to give another."
      : `The server does not answer. This page is from ${new Date(readAt).toLocaleTimeString()}, and will catch up by itself.`);
    if (error.message !== "token") timer = setTimeout(() => read({ isNew, scroll }), RETRY);
  }
}

function plan(state) {
  clearTimeout(timer);
  showStatus();
  if (document.hidden) return;
  const wait = state === "partial" ? SOON : state === "behind" || isDue ? LIVE : QUIET;
  timer = setTimeout(read, readAt + wait - Date.now());
  if (changes?.readyState === EventSource.CLOSED || !changes) listen();
}

function listen() {
  changes = new EventSource(new URL("v1/changes?rows=false", here()));
  const onChange = () => {
    isDue = true;
    if (!request && !isLost) plan(byId("view").dataset.state);
  };
  changes.addEventListener("published", onChange);
  changes.onopen = onChange; // the store may have changed while nobody listened
  changes.onerror = () => {
    if (changes.readyState !== EventSource.CLOSED && !request && !isLost) read();
  };
}

function showLoss(text) {
  isLost = Boolean(text);
  if (byId("lost").textContent !== text) byId("lost").textContent = text;
  byId("lost").hidden = !isLost;
  showStatus();
}

function showStatus() {
  const [name, text] = isLost ? ["lost", "Not connected"]
    : byId("time").matches(".past") ? ["past", "In the past"]
    : byId("view").dataset.state === "behind" ? ["behind", "Catching up"]
    : ["live", "Live"];
  if (byId("status").className !== name) Object.assign(byId("status"), { className: name, textContent: text });
}

// Without the credentials that the first address may have had, which `fetch` refuses.
const here = () => new URL(location.pathname + location.search, location.origin);

function go(url, { isNew = false, replaces = false } = {}) {
  clearTimeout(pause);
  history.replaceState({ scroll: scrollY }, "");
  history[replaces ? "replaceState" : "pushState"](null, "", url.pathname + url.search);
  return read({ isAsked: true, isNew });
}

addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const isNew = !link.hasAttribute("data-stay");
  await go(new URL(link.href), { isNew });
  if (isNew) byId("view").focus({ preventScroll: true });
});
addEventListener("popstate", ({ state }) => read({ isAsked: true, isNew: true, scroll: state?.scroll }));

// The address that a slider stands for.
function slid({ id, value, max, dataset: { clock, first, last } }) {
  const url = here();
  if (id === "step") return url.searchParams.set("step", value), url;
  CLOCKS.forEach((each) => url.searchParams.delete(each));
  let text = "Now";
  if (value !== max) {
    const step = (last - first) / max, unit = clock !== "as_of_tick" && step >= 1000 ? 1000 : 1;
    const at = Math.ceil((Number(first) + step * value) / unit) * unit;
    const time = () => new Date(at).toISOString().replace(".000", "");
    url.searchParams.set(clock, clock === "as_of_tick" ? at : time());
    text = clock === "as_of_tick" ? `tick ${at.toLocaleString("en")}` : `${time().slice(0, 19).replace("T", " ")} UTC`;
  }
  byId("when").textContent = text;
  url.search = url.search.replaceAll("%3A", ":");
  return url;
}

function searched(text) {
  const url = new URL("search", here());
  url.searchParams.set("q", text);
  for (const [name, value] of here().searchParams) {
    if (CLOCKS.includes(name)) url.searchParams.set(name, value);
  }
  return url;
}

// Typing and sliding wait for a pause, and leave one entry in the browser's history.
function follow(input, wait) {
  const isSearch = input.type === "search";
  const url = isSearch ? searched(input.value) : slid(input);
  clearTimeout(pause);
  dragged = isSearch ? undefined : input;
  pause = setTimeout(() => {
    const isNew = url.pathname !== location.pathname;
    go(url, { isNew, replaces: isSearch ? !isNew : isSliding });
    isSliding = !isSearch;
    if (!input.matches(":active")) dragged = undefined;
  }, wait);
}
addEventListener("input", ({ target }) => follow(target, 120));
addEventListener("pointerup", () => (dragged = undefined));
addEventListener("focusout", () => (isSliding = false));
addEventListener("submit", (event) => {
  event.preventDefault();
  follow(event.target.q, 0);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches('[type="search"]')) return;
  event.preventDefault();
  document.querySelector('[type="search"]').select();
});

// A browser has only six connections to a server, so a hidden tab gives up its stream.
document.addEventListener("visibilitychange", () => {
  clearTimeout(timer);
  if (document.hidden) changes?.close();
  else read();
});

history.scrollRestoration = "manual";
drawCharts();
plan(byId("view").dataset.state);
