//! The first page of a swap area, as mkswap writes it.

use std::{fs::File, io::Read, os::unix::fs::FileExt};

const SIGNATURE: &[u8] = b"SWAPSPACE2";
const VERSION_AT: usize = 1024;
const LAST_PAGE_AT: usize = 1028;
const UUID_AT: usize = 1036;
const LABEL_AT: usize = 1052;

/// The label that marks a swap area as buildprep's, in case its path is ever given to another file.
pub const OUR_LABEL: &str = "buildprep";

pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

/// `pages` counts the usable ones, after the header.
fn page(page_size: usize, pages: u32, uuid: [u8; 16], label: &str) -> Vec<u8> {
    let mut page = vec![0; page_size];
    let mut put = |at: usize, bytes: &[u8]| page[at..at + bytes.len()].copy_from_slice(bytes);
    put(VERSION_AT, &1u32.to_ne_bytes());
    put(LAST_PAGE_AT, &pages.to_ne_bytes());
    put(UUID_AT, &uuid);
    put(LABEL_AT, label.as_bytes());
    put(page_size - SIGNATURE.len(), SIGNATURE);
    page
}

/// The length of an area that has `size` usable bytes.
pub fn length_for(size: u64) -> u64 {
    size.next_multiple_of(page_size()) + page_size()
}

pub fn write(area: &File, length: u64, label: &str) -> std::io::Result<()> {
    let pages = u32::try_from(length / page_size() - 1).map_err(std::io::Error::other)?;
    let mut uuid = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut uuid)?;
    area.write_all_at(&page(page_size() as usize, pages, uuid, label), 0)?;
    area.sync_all()
}

/// Whether we wrote this area's header, whatever the page size was then.
pub fn is_ours(area: &File) -> bool {
    let mut label = [0; OUR_LABEL.len() + 1];
    area.read_exact_at(&mut label, LABEL_AT as u64).is_ok()
        && label.strip_suffix(&[0]) == Some(OUR_LABEL.as_bytes())
}

/// Whether the running kernel would accept the header.
pub fn is_current(area: &File) -> bool {
    let mut signature = [0; SIGNATURE.len()];
    area.read_exact_at(&mut signature, page_size() - SIGNATURE.len() as u64).is_ok() && signature == SIGNATURE
}

#[cfg(test)]
mod tests {
    /// In the report below, a header made for 4K pages was rejected by a 16K kernel.
    /// <https://github.com/kdave/btrfs-progs/issues/1124>
    #[test]
    fn equals_what_mkswap_writes_at_every_page_size() {
        for page_size in [4096, 16384, 65536] {
            let file = tempfile::NamedTempFile::new().unwrap();
            file.as_file().set_len(20 * page_size as u64).unwrap();
            let mut mkswap = crate::host::command::system("mkswap").unwrap();
            mkswap.args([
                "-p",
                &page_size.to_string(),
                "-L",
                "buildprep",
                "-U",
                "07070707-0707-0707-0707-070707070707",
            ]);
            crate::host::command::capture(mkswap.arg(file.path()), None).unwrap();
            let theirs = std::fs::read(file.path()).unwrap();
            assert!(theirs[..page_size] == super::page(page_size, 19, [7; 16], "buildprep"), "{page_size}");
        }
    }
}
