//! A packet parser for each protocol, and what its packets mean as elements.
