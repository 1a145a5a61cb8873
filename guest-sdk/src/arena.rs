//! The allocator of a policy's module.
//!
//! An instance lives for one call, and growing its memory costs the host more than a typical
//! decision does. So the first allocations come from memory that the module starts with. When that
//! is full, Rust's own allocator takes over.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// With a small policy's stack and constants, this fits two pages of WebAssembly memory.
const SIZE: usize = 40 << 10;

/// A bump allocator that falls back to the system's when it is full.
pub struct Arena {
    bytes: UnsafeCell<MaybeUninit<[u8; SIZE]>>,
    used: AtomicUsize,
}

// SAFETY: `used` only grows, and atomically, so no byte is handed out twice.
unsafe impl Sync for Arena {}

impl Arena {
    /// An empty arena.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self {
            bytes: UnsafeCell::new(MaybeUninit::uninit()),
            used: AtomicUsize::new(0),
        }
    }

    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn owns(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.start().addr()) < SIZE
    }

    fn cut(&self, layout: Layout) -> Option<*mut u8> {
        let padding =
            |used: usize| (self.start().addr() + used).wrapping_neg() & (layout.align() - 1);
        let after = |used: usize| {
            let end = (used + padding(used)).checked_add(layout.size())?;
            (end <= SIZE).then_some(end)
        };
        let used = self.used.fetch_update(Relaxed, Relaxed, after).ok()?;
        Some(self.start().wrapping_add(used + padding(used)))
    }
}

// SAFETY: a block is either an aligned part of `bytes` that nobody else is given, or is `System`'s
// and goes back to it.
unsafe impl GlobalAlloc for Arena {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the one that `System` asks for.
        (self.cut(layout)).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.owns(block) {
            // SAFETY: `System` gave this block, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout. The two blocks are
        // distinct, and neither is shorter than what is copied.
        unsafe {
            if !self.owns(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_contents_within_the_arena_and_beyond() {
        let arena = Box::new(Arena::new());
        let blocks: Vec<_> = (0..=u8::MAX)
            .map(|mark| {
                let (size, align) = (usize::from(mark) * 3 + 1, 1 << (mark % 8));
                let [first, grown] = [size, size * 2].map(|n| Layout::from_size_align(n, align));
                let first = first.unwrap();
                // SAFETY: the layouts are not empty, and each block is used within its own.
                let block = unsafe {
                    let block = arena.alloc(first);
                    block.write_bytes(mark, size);
                    let block = arena.realloc(block, first, size * 2);
                    block.add(size).write_bytes(mark, size);
                    block
                };
                (block, grown.unwrap(), mark)
            })
            .collect();

        assert!(arena.owns(blocks[0].0) && !arena.owns(blocks[255].0));
        for (block, layout, mark) in blocks {
            assert_eq!(block.addr() % layout.align(), 0);
            // SAFETY: the block has this layout, is filled, and is not used again.
            unsafe {
                let bytes = std::slice::from_raw_parts(block, layout.size());
                assert!(bytes.iter().all(|&byte| byte == mark));
                arena.dealloc(block, layout);
            }
        }
    }
}
