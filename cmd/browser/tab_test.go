package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/troupemq/troupe/cmd/internal/console/consoletest"
)

// tab is a browser showing a console. An exception, or a breach of the content policy, fails its test.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func openTab(t testing.TB, site *consoletest.Site) *tab {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("install Chromium, or name it in CHROMIUM: %v", err)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	consoletest.Check(t, chromedp.Listen(ctx, func(event any) {
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("the page threw: %s", event.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if event.Entry.Source == "security" {
				t.Errorf("the browser objects: %s", event.Entry.Text)
			}
		}
	}))
	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(site.URL))
	b.await(loaded)
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	consoletest.Check(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	consoletest.Check(b.t, err)
	return value
}

func (b *tab) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !evaluate[bool](b, "Boolean("+condition+")"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s on:\n%s", condition, evaluate[string](b, "document.body.innerText"))
		}
	}
}

// sees waits until some element that the selector matches holds the text.
func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text))
}

// visit returns once a page other than the present one has loaded.
func (b *tab) visit(page string) {
	b.t.Helper()
	evaluate[string](b, fmt.Sprintf(`document.querySelector('main').ariaBusy = 'true'; location.hash = %q`, "#/"+page))
	b.await(loaded)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// typeInFirstField uses the shortcut, as one event: KeyEvent would type the slash even if the page takes it.
func (b *tab) typeInFirstField(keys string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	consoletest.Check(b.t, err)
	b.press(keys)
}

// choose reaches a link or a button as someone without a mouse does, and presses Enter.
func (b *tab) choose(text string) {
	b.t.Helper()
	b.sees("a, button", text)
	for range 100 {
		if evaluate[bool](b, fmt.Sprintf("document.activeElement.matches('a, button') && document.activeElement.textContent === %q", text)) {
			b.press("\r")
			return
		}
		b.press("\t")
	}
	b.t.Fatalf("Tab never reaches %q", text)
}

const loaded = `document.querySelector('main').ariaBusy === 'false'`
