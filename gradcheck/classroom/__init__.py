"""Grade a whole class: the download in, grades and feedback out."""
