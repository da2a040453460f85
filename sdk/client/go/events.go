package lockgate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
)

const (
	eventStream = "text/event-stream"
	// How often the server writes to an idle stream.
	keepAlive = 15 * time.Second
	reconnect = 250 * time.Millisecond
)

// An Event is an entry of a run's ledger.
type Event struct {
	Seq   int64  `json:"seq"`
	Type  string `json:"type"`
	RunID string `json:"run_id"`
	AtMs  int64  `json:"at_ms"`
	Hash  string `json:"hash"`
	// Raw is the whole event as it was served, with the fields that depend on its type.
	Raw json.RawMessage `json:"-"`
}

// Events yields each event with a Seq above after, once and in order, until you stop reading. An error ends it.
func (r *Run) Events(ctx context.Context, after int64) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		for last := after; ; {
			for event, err := range r.connection(ctx, last) {
				if err != nil {
					yield(nil, err)
					return
				}
				if event.Seq > last {
					if last = event.Seq; !yield(event, nil) {
						return
					}
				}
			}
			if err := sleep(ctx, reconnect); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// connection yields the events of one connection, and ends with no error when that drops.
func (r *Run) connection(ctx context.Context, after int64) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		get := request{path: fmt.Sprintf("%s/events?after=%d", runPath(r.id), after)}
		var stream *watchedStream
		err := r.http.retrying(ctx, get, func() (err error) {
			stream, err = r.http.openStream(ctx, get)
			return err
		})
		if err != nil {
			yield(nil, err)
			return
		}
		defer stream.close()
		for data := range messages(stream) {
			event, err := decode[Event](data, "seq", "type")
			if err == nil {
				event.Raw = data
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

// watchedStream gives up on a connection that has gone silent.
type watchedStream struct {
	body    io.ReadCloser
	cancel  func()
	silence time.Duration
}

func (t transport) openStream(ctx context.Context, get request) (*watchedStream, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(t.timeout, cancel).Stop()
	response, err := t.open(ctx, get)
	if err != nil {
		cancel()
		return nil, err
	}
	stream := &watchedStream{response.Body, cancel, t.timeout + keepAlive}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), eventStream) {
		stream.close()
		return nil, malformed()
	}
	return stream, nil
}

func (s *watchedStream) Read(into []byte) (int, error) {
	defer time.AfterFunc(s.silence, s.cancel).Stop()
	return s.body.Read(into)
}

func (s *watchedStream) close() {
	s.cancel()
	s.body.Close()
}

// messages yields the data of each whole message. One that the connection cut short is dropped.
func messages(stream io.Reader) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var data []byte
		for lines := bufio.NewReader(stream); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return
			}
			if rest, isData := bytes.CutPrefix(line, []byte("data:")); isData {
				data = append(data, rest...)
			} else if len(bytes.TrimSpace(line)) == 0 && data != nil {
				if !yield(bytes.TrimSpace(data)) {
					return
				}
				data = nil
			}
		}
	}
}
