"""What is kept on disk: the local store, the spool, the content store and the record of pauses."""
