//! `libmpicxx.so.12`, which is empty.
//!
//! The `mpicxx` of other MPIs links every program to this name, though few use the C++ bindings that MPI 3.0
//! removed. The rest need only a file to load.
