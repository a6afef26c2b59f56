//! Saves deliveries for `listen --save`. Files are numbered, so a sender cannot influence their
//! names.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::{capture, received::Received};

pub(crate) struct Archive {
    directory: PathBuf,
    next_number: AtomicU64,
}

impl Archive {
    pub(crate) fn open(directory: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        Ok(Self {
            directory,
            next_number: 1.into(),
        })
    }

    pub(crate) fn save(&self, received: &Received) -> io::Result<PathBuf> {
        let Received {
            head, body, url, ..
        } = received;
        // With the public URL in its request line, `verify` needs no --url.
        let target = url
            .as_ref()
            .map_or_else(|| head.uri.to_string(), |url| url.with_query_of(&head.uri));
        let (path, mut file) = self.create_file()?;
        file.write_all(&capture::write_head(head, &target, body.len()))?;
        file.write_all(body)?;
        Ok(path)
    }

    fn create_file(&self) -> io::Result<(PathBuf, File)> {
        let mut options = File::options();
        options.write(true).create_new(true);
        // A delivery holds personal data, and can be replayed.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        loop {
            let number = self.next_number.fetch_add(1, Ordering::Relaxed);
            let path = self.directory.join(format!("{number:06}.http"));
            match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                opened => return Ok((path, opened?)),
            }
        }
    }
}
