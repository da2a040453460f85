//! A TCP proxy on loopback that puts a server further away. It uses threads, since tokio's timer
//! rounds up to a whole millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
    time::Duration,
};

/// Returns a port that leads to `port`, with `delay` added in each direction. It lasts as long as the process.
pub fn delayed(port: u16, delay: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own = listener.local_addr()?.port();
    let connect = move |client: TcpStream| {
        let server = TcpStream::connect(("127.0.0.1", port))?;
        for (from, to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            to.set_nodelay(true)?;
            thread::spawn(move || {
                let _ = pass_on(&from, &to, delay);
                to.shutdown(Shutdown::Both)
            });
        }
        Ok::<_, io::Error>(())
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(connect(client))));
    Ok(own)
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        thread::sleep(delay);
        to.write_all(&buffer[..length])?;
    }
}
