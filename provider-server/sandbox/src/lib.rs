//! A small fake cloud for windlass demonstrations and tests.
