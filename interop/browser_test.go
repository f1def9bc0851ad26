//go:build interop

package interop

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

const browserPatience = time.Minute

// browser is a tab of headless Chromium. An error in its console, such as an exception or a breach of
// the content security policy, fails the test; only refused requests are expected.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Chromium: %v", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.WindowSize(1360, 900))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			failure := m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException
			if failure && !strings.Contains(m.Text, "responded with a status of 4") {
				t.Errorf("console: %s (%s:%d)", m.Text, m.URL, m.Line)
			}
		}
	})
	return browser{t, ctx}
}

// in returns the same tab for a subtest.
func (b browser) in(t *testing.T) browser { return browser{t, b.ctx} }

func browserRun[T any](b browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, browserPatience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s: %v; the page says:\n%s", what, err, text)
	}
	return value
}

// until waits for a JavaScript expression to be true. It polls from outside, since the page's policy forbids eval.
func (b browser) until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	browserRun(b, "wait for "+expression, chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
		for {
			// An error may only mean that the page is being reloaded.
			if ok, err := chromedp.Evaluate[bool]("!!("+expression+")")(ctx, t); ok || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			time.Sleep(25 * time.Millisecond)
		}
	}))
}

func (b browser) evaluate(expression string) string {
	b.t.Helper()
	return browserRun(b, expression, chromedp.Evaluate[string](expression))
}

func (b browser) load(url string) {
	b.t.Helper()
	browserRun(b, "load "+url, chromedp.Navigate(url))
}

// visit goes to a page of the dashboard, and waits until all of it has loaded without an error.
func (b browser) visit(route string) {
	b.t.Helper()
	b.until(`(document.querySelector('main').replaceChildren(), location.hash === %[1]q ? dispatchEvent(new Event('hashchange')) : location.hash = %[1]q)`, "#"+route)
	b.until(`document.querySelector('h1') && !document.querySelector('[aria-busy]') && [...document.querySelectorAll('.chart')].every((c) => c.firstChild)`)
	if problem := b.evaluate(`document.querySelector('main [role=alert]')?.innerText ??
		document.querySelector('main').innerText.match(/.*(undefined|NaN|\[object).*/)?.[0] ?? ''`); problem != "" {
		b.t.Errorf("%s: %s", route, problem)
	}
}

func (b browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(`document.body.innerText.includes(%q)`, text)
	}
}

// press focuses the button or link with that text, in the open dialog if there is one, and presses Enter.
func (b browser) press(text string) {
	b.t.Helper()
	b.until(`[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a')]
		.some((c) => c.textContent === %q && (c.focus(), document.activeElement === c))`, text)
	browserRun(b, "press "+text, chromedp.KeyEvent("\r"))
}

// click puts the mouse on the first element that a JavaScript expression gives, which nothing may cover, and clicks.
func (b browser) click(element string) {
	b.t.Helper()
	b.until(`((c) => { c?.scrollIntoView({block: 'center'}); const r = c?.getClientRects()[0];
		return r && c.contains(document.elementFromPoint(...(window.at = [r.x + r.width / 2, r.y + r.height / 2]))) })(%s)`, element)
	at := browserRun(b, "find "+element, chromedp.Evaluate[[2]float64]("window.at"))
	browserRun(b, "click "+element, chromedp.MouseClickXY(at[0], at[1]))
}

func (b browser) key(keys string) {
	b.t.Helper()
	browserRun(b, "press a key", chromedp.KeyEvent(keys))
}

// fill types into a form's fields, given as name, value, name, value.
func (b browser) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.until(`((c) => c && (c.focus(), c.select?.(), true))(document.querySelector('form [name=%q]'))`, pairs[i])
		browserRun(b, "type "+pairs[i], chromedp.KeyEvent(pairs[i+1]))
	}
}

// submit opens the dialog of a button, fills it in, and confirms it.
func (b browser) submit(button, confirm string, pairs ...string) {
	b.t.Helper()
	b.press(button)
	b.until(`document.querySelector('dialog[open] form')`)
	b.fill(pairs...)
	b.press(confirm)
	b.until(`!document.querySelector('dialog[open] form')`)
}

// photograph saves the whole page in both themes, as NAME-light.png and NAME-dark.png.
func (b browser) photograph(name string) {
	b.t.Helper()
	for _, theme := range []string{"dark", "light"} {
		b.until(`(document.documentElement.dataset.theme = %q, dispatchEvent(new Event('theme')))`, theme)
		if err := os.WriteFile(name+"-"+theme+".png", browserRun(b, "screenshot", chromedp.FullScreenshot(100)), 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
