//! Keeping clyde's own code in huge pages.

/// A launch runs a little code from all over the program, which in small pages costs hundreds of page
/// faults and a quarter of its time. This advice takes effect whenever the kernel reads the file from disk.
pub fn advise_for_own_code() {
    #[cfg(target_os = "linux")]
    {
        // The linker defines both.
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let (start, end) = (&raw const __executable_start, &raw const etext);
        // SAFETY: the advice changes no content, and a kernel that cannot follow it ignores it.
        unsafe {
            libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_HUGEPAGE)
        };
    }
}
