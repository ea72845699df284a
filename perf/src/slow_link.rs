//! A relay that holds every byte back, as distance does. It limits neither bandwidth nor TCP's window.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const ONE_WAY_DELAY: Duration = Duration::from_millis(25);
const READ_BYTES: usize = 256 << 10;
/// Bounds the memory of each direction, far above what a client has in flight.
const READS_HELD_MAX: usize = 1024;

/// Relays `address` to `broker` until the process ends.
pub fn serve(address: &str, broker: String) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let linked = TcpStream::connect(&broker).and_then(|server| {
                delay(client.try_clone()?, server.try_clone()?)?;
                delay(server, client)
            });
            if let Err(error) = linked {
                eprintln!("The slow link dropped a connection: {error}");
            }
        }
    });
    Ok(())
}

fn delay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, receiver) = mpsc::sync_channel(READS_HELD_MAX);
    thread::spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if sender.send((Instant::now() + ONE_WAY_DELAY, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, bytes) in receiver {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
