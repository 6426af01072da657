"""Both papers, term by term, in plain eager torch. Of the package they share only its random draws."""
