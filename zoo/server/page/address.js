// The address says which view is shown. It never holds a user's text, which would reach histories and logs.

let followed = null;

/** A link to a view. Empty values are left out. */
export function address(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query ? `?${query}` : "./";
}

export function current() {
  return Object.fromEntries(new URLSearchParams(location.search));
}

/** For a view that has already changed itself. */
export function record(values, { replace = false } = {}) {
  if (replace) history.replaceState(null, "", address(values));
  else history.pushState(null, "", address(values));
  followed = location.search;
}

/** Call `show` now, and whenever a link or the back button changes the view. Links do not load the page again. */
export function follow(show) {
  const update = () => {
    followed = location.search;
    show();
  };
  addEventListener("popstate", () => {
    if (location.search !== followed) update();
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const elsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!link || elsewhere || link.hash || link.origin !== location.origin || link.pathname !== location.pathname)
      return;
    event.preventDefault();
    if (link.href !== location.href) history.pushState(null, "", link.href);
    if (!link.closest(".tabs")) scrollTo(0, 0);
    update();
  });
  update();
}
