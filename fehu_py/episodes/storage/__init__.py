"""The files of a folder of episodes, as docs/episode-files.md defines them.

A recorder's `buffer` cuts episodes into `chunks`. The `writer` appends those to a `journal`, and
later folds the journal into a `parquet` file. Both kinds of file are read as the same Arrow
`table`, whose `columns` hold the elements.
"""
