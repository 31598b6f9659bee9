//! An HTTP server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

/// Gives its address. `answer` turns a request's first line and headers into a status and a body.
pub(super) fn serve(mut answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let lines = request.by_ref().lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            request.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]).unwrap();
            // A client drops the request that has lost a race.
            if !head.is_empty() {
                let (status, body) = answer(&head.join("\n"));
                let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
                drop(write!(client, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}"));
            }
        }
    });
    address
}
