//go:build interop

package interop

import (
	"fmt"
	"os"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// walkControls lists the visible controls of the page, or of the open dialog.
const walkControls = `[...(document.querySelector('dialog[open]') ?? document.querySelector('main'))
	.querySelectorAll('a, button, input, select, textarea, summary')].filter((c) => c.checkVisibility() && !c.disabled)`

// walkButtons lists the first of each kind of button that opens a dialog.
const walkButtons = `[...document.querySelectorAll('main button[aria-haspopup]')]
	.filter((b, i, all) => all.findIndex((o) => o.textContent === b.textContent) === i)`

// walk goes through the open page as a person would: by Tab, into each dialog by mouse and by Enter, and on a phone.
func (s *dashboardSite) walk(route string) {
	s.t.Helper()
	s.tabThrough(route)
	for i := range browserRun(s.browser, "count the buttons", chromedp.Evaluate[int](walkButtons+".length")) {
		button := fmt.Sprintf("%s[%d]", walkButtons, i)
		label := s.evaluate(button + ".textContent")
		s.click(button)
		if label == "Fail back" { // nothing is promoted
			s.see("has no promoted table")
			continue
		}
		const focusIsInside = `document.querySelector('dialog[open]')?.contains(document.activeElement)`
		s.until(focusIsInside)
		s.checkNames(route + ", " + label)
		s.key(kb.Escape)
		s.until(`!document.querySelector('dialog') && document.activeElement.textContent === %q`, label)
		s.key("\r")
		s.until(focusIsInside)
		s.click(`[...document.querySelectorAll('dialog button')].find((b) => b.textContent === 'Close')`)
		s.until(`!document.querySelector('dialog')`)
	}
	s.onAPhone(route)
}

func (s *dashboardSite) checkNames(where string) {
	s.t.Helper()
	nameless := s.evaluate(walkControls + `.filter((c) => !(c.textContent.trim() || c.ariaLabel || c.labels?.[0]?.textContent.trim()))
		.map((c) => c.outerHTML).join(' ')`)
	if nameless != "" {
		s.t.Errorf("%s has controls without a name: %s", where, nameless)
	}
}

// tabThrough expects Tab to reach a page's first controls in order, and the rest to be no different in kind.
func (s *dashboardSite) tabThrough(route string) {
	s.t.Helper()
	s.checkNames(route)
	const presses = 6
	s.until(`(document.querySelector('main').focus(), window.reached = [], window.watching ??= (addEventListener('focusin', (e) => reached.push(e.target)), true))`)
	s.key(strings.Repeat("\t", min(presses, browserRun(s.browser, "count", chromedp.Evaluate[int](walkControls+".length")))))
	if missed := s.evaluate(fmt.Sprintf(`%s.filter((c, i) => c.tabIndex < 0 || c.matches('a:not([href])') ||
		i < %d && !reached.some((r) => r.outerHTML === c.outerHTML) && !reached.some((r) => r.matches('pre, div'))).map((c) => c.outerHTML).join(' ')`,
		walkControls, presses)); missed != "" {
		s.t.Errorf("%s: Tab does not reach %s", route, missed)
	}
}

func (s *dashboardSite) onAPhone(route string) {
	s.t.Helper()
	browserRun(s.browser, "narrow the window", chromedp.EmulateViewport(375, 700))
	s.until(`[...document.querySelectorAll('.chart')].every((c) => c.firstChild?.clientWidth <= c.clientWidth)`)
	if off := s.evaluate(`[...document.querySelectorAll('main :is(button, td, dd, h1, .stat, .badge, input)')]
		.filter((e) => e.getBoundingClientRect().right > innerWidth + 1).slice(0, 3).map((e) => e.innerText).join(' | ')`); off != "" {
		s.t.Errorf("%s: on a phone, these lie off the screen: %s", route, off)
	}
	if os.Getenv("SASTRUGI_SCREENSHOTS") != "" && (route == "/replication" || route == "/usage") {
		s.picture("phone-" + route[1:])
	}
	browserRun(s.browser, "widen the window", chromedp.EmulateViewport(1360, 900))
}
