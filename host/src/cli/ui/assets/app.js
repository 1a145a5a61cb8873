// Fetches each page's HTML, keeps it up to date, and sends forms. The server has escaped all text.

const REFRESH_SECONDS = 2;
const TYPING_MILLISECONDS = 150;
const TOAST_MILLISECONDS = 8000;

/** @typedef {{ok: boolean, content: DocumentFragment}} Answer */

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const page = byId("page");
const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
/** Counts loads, so that a slow answer never replaces a newer one. */
let loads = 0;
let nextLoad = 0;
let toastEnd = 0;

/**
 * Rejects if there is nothing to show but an outage.
 * @type {(path: string, form?: URLSearchParams) => Promise<Answer>}
 */
async function ask(path, form) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const method = form ? "POST" : "GET";
  const response = await fetch(`/api${path}`, { method, headers, body: form }).catch(() => {
    throw new Error("runwarden ui does not answer, so this may be out of date. Is it still running?");
  });
  const template = document.createElement("template");
  const text = await response.text();
  if (!response.headers.get("Content-Type")?.startsWith("text/html")) {
    throw new Error(text || response.statusText);
  }
  template.innerHTML = text;
  return { ok: response.ok, content: template.content };
}

/** @type {(error: unknown) => void} */
function showOutage(error) {
  const text = error instanceof Error ? error.message : "";
  if (byId("outage").textContent !== text) byId("outage").textContent = text;
  byId("outage").hidden = !text;
}

/**
 * Changes only what differs, so that focus, selection and scrolling stay.
 * @type {(old: Node, fresh: Node) => void}
 */
function patch(old, fresh) {
  /** @type {(node: Node) => string} */
  const key = (node) => node.nodeName + (node instanceof Element ? `#${node.id}` : "");
  let place = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let match = place;
    while (match && key(match) !== key(wanted)) match = match.nextSibling;
    if (!match) {
      old.insertBefore(wanted, place);
      continue;
    }
    while (place && place !== match) place = removeAndNext(place);
    place = match.nextSibling;
    if (match instanceof Element && wanted instanceof Element) {
      copyAttributes(match, wanted);
      patch(match, wanted);
    } else if (match.nodeValue !== wanted.nodeValue) {
      match.nodeValue = wanted.nodeValue;
    }
  }
  while (place) place = removeAndNext(place);
}

/** @type {(node: ChildNode) => ChildNode | null} */
function removeAndNext(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @type {(old: Element, fresh: Element) => void} */
function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLInputElement && old !== document.activeElement) old.value = old.defaultValue;
}

/**
 * Shows the page that the address names. `isNew` is for another page, and not a change of this one.
 * @type {(isNew?: boolean) => Promise<void>}
 */
async function load(isNew = false) {
  const mine = ++loads;
  clearTimeout(nextLoad);
  page.ariaBusy = String(isNew);
  const answer = await ask(location.pathname + location.search).catch((error) => new Error(error.message));
  if (mine !== loads) return;
  page.ariaBusy = "false";
  showOutage(answer);
  if (answer instanceof Error) {
    nextLoad = setTimeout(load, 1000 * REFRESH_SECONDS, isNew);
    return;
  }
  show(answer.content, isNew);
  const seconds = page.querySelector("[data-refresh]")?.getAttribute("data-refresh") ?? REFRESH_SECONDS;
  if (seconds !== "never") nextLoad = setTimeout(refresh, 1000 * Number(seconds));
}

/** @type {(content: DocumentFragment, isNew: boolean) => void} */
function show(content, isNew) {
  if (isNew) {
    page.replaceChildren(content);
    page.focus({ preventScroll: true });
    scrollTo(0, 0);
    for (const area of page.querySelectorAll("textarea"))
      area.value = sessionStorage.getItem(draft(area)) ?? area.value;
  } else {
    patch(page, content);
  }
  const run = page.querySelector("[data-pin]")?.getAttribute("data-pin");
  if (run) setParameter("run", run);
  document.title = `${page.querySelector("h1")?.textContent ?? "Error"} · Runwarden`;
  for (const link of document.querySelectorAll("[data-section]")) {
    const isCurrent = new RegExp(link.getAttribute("data-section") ?? "").test(location.pathname);
    link.ariaCurrent = isCurrent ? "page" : null;
  }
}

/**
 * The key under which an edit is kept. It has the text that was edited, so a draft never hides a newer version.
 * @type {(area: HTMLTextAreaElement) => string}
 */
function draft(area) {
  return JSON.stringify([location.search, area.name, area.defaultValue]);
}

/** @type {(name: string, value: string) => void} */
function setParameter(name, value) {
  const query = new URLSearchParams(location.search);
  if (query.get(name) === value) return;
  query.set(name, value);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
}

/** @type {() => void} */
function refresh() {
  if (document.hidden) nextLoad = setTimeout(refresh, 1000 * REFRESH_SECONDS);
  else load();
}

/** @type {(link: Element) => void} */
function follow(link) {
  history.pushState(null, "", link.getAttribute("href"));
  dialog.close();
  if (link.closest(".pager")) page.querySelector("table")?.scrollIntoView();
  load(!link.hasAttribute("data-stay"));
}

/** @type {(path: string) => Promise<void>} */
async function openDialog(path) {
  const { ok, content } = await ask(path);
  dialog.replaceChildren(content);
  if (!ok) dialog.insertAdjacentHTML("beforeend", "<footer><button data-close>Close</button></footer>");
  dialog.showModal();
}

/** @type {(form: HTMLFormElement) => Promise<void>} */
async function send(form) {
  if (form.ariaBusy === "true") return;
  const fields = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  form.ariaBusy = "true";
  const { ok, content } = await ask(form.getAttribute("action") ?? "", fields).finally(() => {
    form.ariaBusy = "false";
  });
  if (!ok || !dialog.contains(form)) return form.querySelector(".result")?.replaceChildren(content);
  dialog.close();
  toast(content);
  await load();
}

/** @type {(content: Node | string) => void} */
function toast(content) {
  byId("toast").replaceChildren(content);
  clearTimeout(toastEnd);
  toastEnd = setTimeout(() => byId("toast").replaceChildren(), TOAST_MILLISECONDS);
}

/** @type {(error: Error) => void} */
function fail(error) {
  dialog.close();
  toast(error.message);
}

/** @type {() => void} */
function switchTheme() {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const now = document.documentElement.dataset.theme || (isDark ? "dark" : "light");
  document.documentElement.dataset.theme = now === "dark" ? "light" : "dark";
  localStorage.setItem("theme", document.documentElement.dataset.theme);
}

/** @type {() => void} */
function start() {
  dialog.close();
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  ask("/whoami").then(({ content }) => byId("user").replaceChildren(content.textContent ?? ""), showOutage);
  load(true);
}

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("a[href], button") : null;
  const path = target?.getAttribute("data-dialog");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (path) openDialog(path).catch(fail);
  else if (target.id === "theme") switchTheme();
  else if (target.hasAttribute("data-close")) dialog.close();
  else if (target.hasAttribute("data-copy")) {
    navigator.clipboard
      .writeText(target.previousSibling?.textContent ?? "")
      .then(() => toast("Copied."), fail);
  } else if (/^[/?#]/.test(target.getAttribute("href") ?? "")) {
    event.preventDefault();
    if (target.matches(".skip")) page.focus();
    else follow(target);
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement && event.target.method === "post")
    send(event.target).catch(fail);
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement) sessionStorage.setItem(draft(target), target.value);
  if (!(target instanceof HTMLInputElement) || target.type !== "search") return;
  setParameter("q", target.value);
  clearTimeout(nextLoad);
  nextLoad = setTimeout(load, TYPING_MILLISECONDS);
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target instanceof HTMLTextAreaElement) {
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
  } else if (key === "/" && !(target instanceof HTMLInputElement)) {
    event.preventDefault();
    /** @type {HTMLElement | null} */ (page.querySelector("[type=search]"))?.focus();
  }
});

addEventListener("beforeunload", (event) => {
  if ([...page.querySelectorAll("textarea")].some((it) => it.value !== it.defaultValue))
    event.preventDefault();
});
addEventListener("popstate", start);
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
start();
