//! Advances wasmtime's epoch, by which deadlines are measured, but only while a guest exists.

use std::{
    io,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

pub const EPOCH_TICK: Duration = Duration::from_millis(20);

/// Its thread ends when this is dropped, so it must outlive every guest.
pub struct Ticker {
    /// Each [`Ticking`] is one more reference to this.
    guests: Arc<()>,
    wake: mpsc::SyncSender<()>,
}

/// The ticks go on for as long as this lives.
pub struct Ticking {
    _guest: Arc<()>,
}

impl Ticker {
    pub fn start(tick: impl Fn() + Send + 'static) -> io::Result<Self> {
        let (guests, (wake, woken)) = (Arc::new(()), mpsc::sync_channel(1));
        let watched = Arc::downgrade(&guests);
        thread::Builder::new().name("lockgate-epoch".into()).spawn(move || {
            // Each wake-up is followed by a whole tick, so calls wake this thread at most once a tick.
            for () in woken {
                loop {
                    thread::sleep(EPOCH_TICK);
                    tick();
                    if watched.strong_count() <= 1 {
                        break;
                    }
                }
            }
        })?;
        Ok(Self { guests, wake })
    }

    pub fn keep_ticking(&self) -> Ticking {
        let ticking = Ticking { _guest: Arc::clone(&self.guests) };
        // If the channel is full, the thread will look at the count again anyway.
        let _ = self.wake.try_send(());
        ticking
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start() -> (Ticker, mpsc::Receiver<()>) {
        let (tick, ticks) = mpsc::channel();
        (Ticker::start(move || tick.send(()).unwrap()).unwrap(), ticks)
    }

    #[test]
    fn there_is_no_tick_without_a_guest() {
        let (ticker, ticks) = start();
        drop(ticker);
        assert_eq!(ticks.iter().count(), 0);
    }

    #[test]
    fn ticks_go_on_while_a_guest_exists_and_start_again_for_the_next() {
        let (ticker, ticks) = start();
        for _ in 0..3 {
            let _guest = ticker.keep_ticking();
            ticks.try_iter().for_each(drop);
            assert_eq!(ticks.iter().take(4).count(), 4);
        }
        drop(ticker);
        // This returns only once the thread has ended.
        ticks.iter().for_each(drop);
    }
}
