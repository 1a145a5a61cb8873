//! Puts a Stack's code in a folder: from files, from git, or from an archive of an earlier checkout.
