//! Tests of whole collections.
