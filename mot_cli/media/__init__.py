"""Pictures in and out: files, streams, drawing and blurring."""
