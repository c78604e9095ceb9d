// A tab of the class `whole-page` scrolls with the run's heading, to have all the window to itself.

const places = new WeakMap(); // a tab's element, to how far the page was scrolled while it was open

/** Scroll the run's page to where this tab was left, and call `onScroll` as it moves. */
export function resumeScrolling(tab, onScroll) {
  const page = tab.parentElement;
  page.scrollTop = places.get(tab) ?? 0;
  page.onscroll = () => {
    if (tab.hidden) return;
    places.set(tab, page.scrollTop);
    onScroll?.();
  };
}
