// Where the reader was on a page, for Back and Forward. The browser restores only its own scroll
// position, and the viewer scrolls an element.

const places = new Map(); // the id of a history entry, to its scroll position and focus
let entry = null;

/** Note the place in the history entry that is being left. */
export function leavePlace(scroller) {
  if (entry) places.set(entry, { top: scroller.scrollTop, focused: document.activeElement });
  entry = null;
}

/**
 * Start to track the current history entry, and return a function that restores its place.
 * That returns false if the page is not yet long enough.
 */
export function enterPlace(scroller) {
  entry = history.state?.entry ?? Math.random();
  history.replaceState({ entry }, "");
  const place = places.get(entry);
  return () => {
    if (!place) return true;
    place.focused.focus({ preventScroll: true });
    scroller.scrollTop = place.top;
    return Math.abs(scroller.scrollTop - place.top) < 1;
  };
}
