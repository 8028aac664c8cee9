// Keeps a page current in place, since a reload would wipe the search box and the focus.
"use strict";

const PATIENCE_MS = 20000;

function schedule() {
  const seconds = Number(document.querySelector("main").dataset.reload);
  if (seconds) setTimeout(() => refresh().finally(schedule), seconds * 1000);
}

async function refresh() {
  const warning = document.getElementById("unreachable");
  try {
    // Without the credentials that the address may hold, which fetch refuses.
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!fresh.querySelector("main[data-live]")) throw new Error("not a page of the console");
    warning.hidden = true;
    show(fresh);
  } catch {
    warning.hidden = false;
  }
}

function show(fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.anchorNode.parentElement.closest("main")) return;
  const links = (href) => [...document.links].filter((link) => link.href === href);
  const focused = document.activeElement;
  const nth = links(focused.href).indexOf(focused);
  const parts = fresh.querySelectorAll("[data-live]");
  document.querySelectorAll("[data-live]").forEach((part, index) => part.replaceWith(parts[index]));
  document.title = fresh.title;
  links(focused.href)[nth]?.focus({ preventScroll: true });
}

schedule();
