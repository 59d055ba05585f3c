//! Code that was written against the first release keeps working.

mod library;
